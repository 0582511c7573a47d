#include "preload/verdict/names.h"

#include "analysis/render/event_text.h"
#include "analysis/render/sites.h"
#include "analysis/symbols/ownership.h"
#include "analysis/symbols/private_libdw.h"
#include "analysis/symbols/symbolizer.h"
#include "base/dl_error.h"
#include "base/large_stack.h"
#include "base/text.h"

namespace gpuguard::preload {
namespace {

std::vector<std::string> NamesOf(log::Site site, render::SiteNamer& namer) {
  std::vector<std::string> names;
  const auto add_place = [&](std::string_view file, auto line) {
    for (const std::string_view path : {file, BaseName(file)}) {
      names.insert(names.end(), {std::string(path), Cat(path, ':', line)});
    }
  };
  for (const PythonFrame& frame : namer.heap().Python(site.python).frames) {
    add_place(frame.file, frame.line);
    names.insert(names.end(),
                 {frame.function, frame.function.substr(frame.function.rfind('.') + 1)});
  }
  for (const render::NamedFrame& frame : namer.Native(site.native).frames) {
    const std::string& function = frame.source.function;
    if (!frame.source.file.empty()) add_place(frame.source.file, frame.source.line);
    names.insert(names.end(), {function, WithoutSignature(function), WithoutTemplates(function),
                               BareName(function), std::string(BaseName(frame.module))});
  }
  std::erase(names, "");
  return names;
}

}  // namespace

symbols::Symbolizer& SymbolizerOf(ThreadState& thread) {
  if (!thread.symbolizer) thread.symbolizer = std::make_shared<symbols::Symbolizer>();
  return *thread.symbolizer;
}

std::string FunctionAt(ThreadState& thread, const LoadedModule& module, uintptr_t address) {
  return SymbolizerOf(thread).FunctionAt(module.file, address - module.bias);
}

std::vector<std::string> FunctionsAt(ThreadState& thread, const LoadedModule& module,
                                     uintptr_t address) {
  std::vector<std::string> functions;
  for (const auto& frame : SymbolizerOf(thread).FramesAt(module.file, address - module.bias)) {
    functions.push_back(frame.function);
  }
  return functions;
}

bool IsUnchanged(ThreadState& thread, const Module& module) {
  return SymbolizerOf(thread).StateOf(module) == symbols::FileState::kSame;
}

bool IsFramework(const Module& module) { return symbols::IsFrameworkModule(module.path); }

std::vector<std::string> FrameNames(Session& session, ThreadState& thread) {
  std::vector<std::string> names;
  RunOnLargeStack([&] {
    const DlErrorKeeper keeper;
    render::SiteNamer namer(SymbolizerOf(thread), session.writer.heap().view(), 0);
    names = NamesOf(thread.event.site, namer);
  });
  return names;
}

std::string NameOfWork(Session& session, ThreadState& thread) {
  std::string name;
  RunOnLargeStack([&] {
    const render::SiteNamer namer(SymbolizerOf(thread), session.writer.heap().view(), 0);
    name = render::WorkName(thread.event, namer, 100);
  });
  return name;
}

void PrepareToName() {
  RunOnLargeStack([] { symbols::LoadLibdw(); });
}

}  // namespace gpuguard::preload

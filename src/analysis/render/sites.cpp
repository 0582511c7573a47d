#include "analysis/render/sites.h"

#include <sys/stat.h>

#include <algorithm>

#include "analysis/symbols/ownership.h"
#include "analysis/symbols/telling_frames.h"
#include "base/clock.h"
#include "base/descriptor.h"
#include "base/function_name.h"
#include "base/plain_path.h"
#include "base/text.h"
#include "log/secrets.h"

namespace gpuguard::render {
namespace {

constexpr size_t kLargestSource = size_t{4} << 20;

constinit bool whole_stacks = false;

// `model.py` says little inside a package of many models, so those keep their path within it.
std::string ShortPath(std::string_view file) {
  const size_t packages = file.rfind("-packages/");
  return Printable(packages != std::string_view::npos ? file.substr(packages + 10)
                                                      : BaseName(file));
}

std::string Quoted(std::string_view source) {
  return Printable(Shorten(log::RedactSource(Trim(source)), 70));
}

SiteLine LineOf(const NamedFrame& frame) {
  SiteLine line;
  line.function = Printable(ShortName(frame.source.function, 60));
  if (!frame.source.file.empty()) {
    // Clang gives line 0 to a call that it has merged from several lines, as it does with launches.
    line.place = Cat(ShortPath(frame.source.file), ':',
                     frame.source.line != 0 ? Cat(frame.source.line) : "?");
  } else if (frame.module.empty()) {
    line.place = Cat("generated code at ", Hex(frame.offset));
  } else {
    line.place = Cat(Printable(BaseName(frame.module)), '+', Hex(frame.offset));
  }
  return line;
}

}  // namespace

void ShowWholeStacks() { whole_stacks = true; }

size_t FramesToShow(size_t usually) { return whole_stacks ? kWholeStack : usually; }

std::string SiteLine::Text() const {
  return Cat(place, function.empty() ? "" : " in ", function, inferred ? " (inferred)" : "");
}

const std::string& SiteNamer::KernelName(log::Ref kernel) const {
  const auto [known, fresh] = kernels_.try_emplace(kernel);
  if (fresh) known->second = Demangle(heap_.Text(kernel));
  return known->second;
}

const std::string& SiteNamer::ShortKernelName(log::Ref kernel, size_t limit) const {
  const auto [known, fresh] = short_kernels_.try_emplace({kernel, limit});
  if (fresh) known->second = Printable(ShortName(KernelName(kernel), limit));
  return known->second;
}

bool SiteNamer::MayOpen(const std::string& binary) {
  if (heap_.reach() != log::Reach::kBinaries) return heap_.reach() == log::Reach::kSources;
  const auto [known, fresh] = plain_paths_.try_emplace(binary);
  if (fresh) known->second = IsPlainPath(binary);
  return known->second;
}

const std::vector<NamedFrame>& SiteNamer::Name(const log::NativeFrame& frame) {
  const Module module = frame.module.value_or(Module());
  std::vector<NamedFrame>& named = frames_[{frame.offset, module.path, module.build_id}];
  if (named.empty()) named = LookUp(frame);
  return named;
}

std::vector<NamedFrame> SiteNamer::LookUp(const log::NativeFrame& frame) {
  if (!frame.module) return {{{}, {}, frame.offset}};
  if (!MayOpen(frame.module->path)) {
    stale_[frame.module->path] = symbols::FileState::kMissing;
    return {{{}, frame.module->path, frame.offset, symbols::FileState::kMissing}};
  }
  const symbols::FileState state = symbolizer_.StateOf(*frame.module);
  if (state != symbols::FileState::kSame) stale_[frame.module->path] = state;
  std::vector<NamedFrame> named;
  for (symbols::SourceFrame& source : symbolizer_.FramesAt(*frame.module, frame.offset)) {
    named.push_back({std::move(source), frame.module->path, frame.offset, state});
  }
  return named;
}

const log::Stack<NamedFrame>& SiteNamer::Native(log::Ref stack) {
  auto [known, fresh] = native_.try_emplace(stack);
  if (fresh) {
    const auto raw = heap_.Native(stack);
    known->second.truncated = raw.truncated;
    for (const log::NativeFrame& frame : raw.frames) {
      std::ranges::copy(Name(frame), std::back_inserter(known->second.frames));
    }
  }
  return known->second;
}

std::string SiteNamer::SourceLine(const PythonFrame& frame) {
  if (heap_.reach() != log::Reach::kSources) {
    withheld_sources_ = true;
    return {};
  }
  auto [known, fresh] = sources_.try_emplace(frame.file);
  struct stat status {};
  if (fresh && frame.file.starts_with('/') && stat(frame.file.c_str(), &status) == 0 &&
      Nanoseconds(status.st_mtim) <= loaded_ns_) {
    known->second = ReadStart(frame.file, kLargestSource);
  }
  std::string_view rest = known->second;
  for (uint32_t line = 1; line < frame.line; ++line) {
    const size_t end = rest.find('\n');
    if (end == std::string_view::npos) return {};
    rest.remove_prefix(end + 1);
  }
  return frame.line == 0 ? "" : Quoted(rest.substr(0, rest.find('\n')));
}

std::vector<SiteLine> SiteNamer::PythonLines(log::Ref stack, size_t limit) {
  std::vector<PythonFrame> frames = heap_.Python(stack).frames;
  if (limit != kWholeStack) frames = symbols::TellingFrames(frames, limit);
  std::vector<SiteLine> lines;
  for (const PythonFrame& frame : frames) {
    const std::string file =
        frame.cell != 0 ? Cat("Cell In[", frame.cell, ']') : ShortPath(frame.file);
    lines.push_back({Cat(file, ':', frame.line), Printable(Shorten(frame.function, 60)),
                     frame.cell != 0 ? Quoted(frame.source) : SourceLine(frame)});
  }
  return lines;
}

std::vector<SiteLine> SiteNamer::WholeNativeLines(log::Ref stack, bool under_python) {
  std::vector<SiteLine> lines;
  for (const NamedFrame& frame : Native(stack).frames) {
    if (under_python && symbols::IsInterpreter(frame.module)) break;
    lines.push_back(LineOf(frame));
  }
  return lines;
}

std::vector<SiteLine> SiteNamer::NativeLines(log::Ref stack, log::Ref kernel, bool under_python) {
  const std::vector<log::NativeFrame> frames = heap_.Native(stack).frames;
  const std::string stub = WithoutTemplates(KernelName(kernel));
  std::vector<SiteLine> lines;
  for (const log::NativeFrame& raw : frames) {
    if (raw.module && symbols::IsInterpreter(raw.module->path) && under_python) break;
    if (raw.module && symbols::IsFrameworkModule(raw.module->path)) continue;
    for (const NamedFrame& frame : Name(raw)) {
      if (symbols::IsVendorEntry(frame.source)) {
        lines.clear();
        continue;
      }
      const bool is_stub =
          lines.empty() && !stub.empty() && WithoutTemplates(frame.source.function) == stub;
      // Under Python, only native frames that have a source line are shown.
      if (is_stub || symbols::IsPlumbing(frame.source) ||
          (under_python && frame.source.file.empty())) {
        continue;
      }
      lines.push_back(LineOf(frame));
    }
  }
  if (lines.empty() && !under_python && !frames.empty()) lines = {LineOf(Name(frames[0]).back())};
  return lines;
}

std::vector<SiteLine> SiteNamer::Lines(log::Site site, uint16_t flags, log::Ref kernel,
                                       size_t limit) {
  const auto python_lines = [&](size_t most) {
    std::vector<SiteLine> lines = PythonLines(site.python, most);
    for (SiteLine& line : lines) line.inferred = (flags & log::kPythonInferred) != 0;
    return lines;
  };
  std::vector<SiteLine> python = python_lines(limit);
  if (!python.empty() && limit == 1) return python;

  std::vector<SiteLine> lines = limit == kWholeStack
                                    ? WholeNativeLines(site.native, !python.empty())
                                    : NativeLines(site.native, kernel, !python.empty());
  lines.resize(std::min(lines.size(), python.empty() ? limit : limit / 2));
  if (!lines.empty() && lines.size() + python.size() > limit)
    python = python_lines(limit - lines.size());
  lines.insert(lines.end(), python.begin(), python.end());
  if (lines.empty()) {
    const bool lost = std::max(site.native, site.python) >= log::kFirstRef;
    lines.push_back({site == log::Site() ? "no known site"
                     : lost              ? "a site that the log has lost"
                                         : "a site that the log had no room for",
                     {},
                     {}});
  }
  return lines;
}

std::vector<std::string> SiteNamer::StaleFiles() const {
  std::vector<std::string> sentences;
  sentences.reserve(stale_.size());
  for (const auto& [path, state] : stale_) {
    sentences.push_back(Cat(path,
                            state == symbols::FileState::kChanged ? " has changed since the run"
                                                                  : " is missing or unreadable",
                            ", so its frames are shown as offsets"));
  }
  if (withheld_sources_) {
    sentences.emplace_back(
        "source lines are not quoted, since this log is a copy or another user's; --trust quotes "
        "them");
  }
  return sentences;
}

}  // namespace gpuguard::render

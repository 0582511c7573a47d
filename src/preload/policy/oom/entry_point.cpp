#include "preload/policy/oom/entry_point.h"

#include "base/large_stack.h"
#include "base/loader.h"
#include "base/symbol_table.h"
#include "base/text.h"
#include "preload/record/gpu.h"
#include "preload/record/thread_state.h"
#include "preload/stacks/native.h"
#include "preload/throw/divert.h"
#include "preload/verdict/names.h"

namespace gpuguard::preload {
namespace {

constexpr size_t kDeepestRuntime = 12;

// By the name of a file, or of a function that was linked in from an archive.
bool IsNvidiasLibrary(std::string_view name) {
  if (name.starts_with("lib")) name.remove_prefix(3);
  return StartsWithAny(name, {"cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "cudss",
                              "cutensor", "nvinfer"});
}

// Looks for the outermost of adjoining entry points, since one may call another.
void FindEntryPoint(const Call& call, const LoadedModule& module,
                    std::span<const unwind::Frame> frames, ThreadState& thread,
                    ProgramCall& found) {
  for (size_t i = 0; i + 1 < frames.size(); ++i) {
    const uintptr_t address = frames[i].address;
    if (address <= module.begin || address > module.end) return;
    const std::string name = FunctionAt(thread, module, address);
    const Api* api = call.gpu->RuntimeApi(name);
    if (api != nullptr && api->op == call.api->op) {
      found = {ProgramCall::kStaticRuntime, api->name, frames[i + 1].address, frames[i + 1].stack,
               unwind::FindReturnSlot(frames[i], frames[i + 1])};
    } else if (found.kind == ProgramCall::kStaticRuntime) {
      if (IsNvidiasLibrary(name)) found = {ProgramCall::kVendor, call.api->name, call.caller};
      return;
    }
  }
}

}  // namespace

ProgramCall FindProgramCall(const Call& call, ThreadState& thread) {
  ProgramCall found{ProgramCall::kDirect, call.api->name, call.caller};
  if (call.api->layer != Layer::kDriver) return found;
  // NVIDIA's libraries also reach the driver through plain dlsym.
  const auto module = ModuleAt(call.caller - 1);
  const std::string_view file = module ? BaseName(module->file.path) : "";
  if (file.starts_with("lib") && IsNvidiasLibrary(file)) {
    found.kind = ProgramCall::kVendor;
  } else if (call.beneath_runtime || file.starts_with("libcudart")) {
    found.kind = ProgramCall::kUnknown;
    if (!module || LoaderIsStuck()) return found;
    const std::vector<unwind::Frame> frames = unwind::CaptureFrames(call.caller, kDeepestRuntime);
    RunOnLargeStack([&] { FindEntryPoint(call, *module, frames, thread, found); });
  }
  return found;
}

ErrorGetter FindInStaticRuntime(uintptr_t inside, std::string_view name, ThreadState& thread) {
  const auto module = ModuleAt(inside);
  if (!module) return nullptr;
  const auto [known, fresh] = thread.static_functions.try_emplace(
      Cat(module->file.path, ' ', module->file.modified_ns, ' ', name));
  if (fresh) {
    RunOnLargeStack([&, &offset = known->second] {
      if (!IsUnchanged(thread, module->file)) return;
      offset = FindFunction(ElfFile(module->file.path), name).value_or(0);
    });
  }
  return known->second != 0 ? reinterpret_cast<ErrorGetter>(module->bias + known->second) : nullptr;
}

}  // namespace gpuguard::preload

#include "guard/oom_rule.h"

#include <algorithm>
#include <array>

#include "callsite/loader.h"
#include "callsite/native.h"
#include "guard/large_stack.h"
#include "support/dl_error.h"
#include "support/text.h"
#include "symbols/function_name.h"

namespace gpuguard::guard {
namespace {

using enum log::OomOutcome;

// Callers that rely on the error code: to flush a cache and retry, to shrink the request, or to
// clean up. Those that can be linked statically or inlined are known by their functions too.
struct RecoveringCaller {
  std::string_view name;
  std::array<std::string_view, 4> paths;
  std::array<std::string_view, 4> functions;
};

constexpr RecoveringCaller kRecoveringCallers[] = {
    {"PyTorch", {"/libc10_cuda", "/libc10_hip"}, {"c10::cuda::", "c10::hip::"}},
    {"RMM", {"/librmm"}, {"rmm::"}},
    {"CUB", {}, {"cub::", "hipcub::"}},
    {"CuPy", {"/cupy_backends/", "/cupy/cuda/"}, {}},
    {"XLA",
     {"/xla_cuda_plugin", "/xla_rocm_plugin", "/xla_extension", "/libtensorflow"},
     {"stream_executor::", "xla::", "tsl::"}},
    {"ggml", {"/libggml"}, {"ggml_"}},
    {"NCCL", {"/libnccl", "/librccl"}, {"nccl"}},
    {"ONNX Runtime", {"/libonnxruntime"}, {"onnxruntime::"}},
    {"a ROCm library", {"/librocblas", "/libhipblas", "/libMIOpen", "/librocfft"}, {}},
};

// With no handler to stop at, only the reason that is reported depends on how far we look.
constexpr size_t kNearestFrames = 4;

template <class Test>
std::string_view FindCaller(std::array<std::string_view, 4> RecoveringCaller::*field,
                            Test matches) {
  for (const RecoveringCaller& caller : kRecoveringCallers) {
    for (const std::string_view pattern : caller.*field) {
      if (!pattern.empty() && matches(pattern)) return caller.name;
    }
  }
  return {};
}

std::string_view FindRecoveringCaller(std::span<const uintptr_t> frames, bool inlined_too,
                                      ThreadState& thread) {
  for (const uintptr_t frame : frames) {
    const auto module = callsite::ModuleAt(frame - 1);
    if (!module) continue;
    std::string_view name = FindCaller(&RecoveringCaller::paths, [&](std::string_view part) {
      return Contains(module->file.path, part);
    });
    if (!name.empty()) return name;
    RunOnLargeStack([&] {
      const DlErrorKeeper keeper;
      symbols::Symbolizer& symbolizer = thread.symbolizer();
      const uint64_t offset = frame - module->bias;
      std::vector<symbols::SourceFrame> functions = {
          {symbolizer.FunctionAt(module->file, offset), {}}};
      if (inlined_too) functions = symbolizer.FramesAt(module->file, offset);
      name = FindCaller(&RecoveringCaller::functions, [&](std::string_view prefix) {
        return std::ranges::any_of(functions, [prefix](const symbols::SourceFrame& source) {
          return symbols::WithoutSignature(source.function).starts_with(prefix);
        });
      });
    });
    if (!name.empty()) return name;
  }
  return {};
}

// NVIDIA's libraries also reach the driver through plain dlsym.
bool IsBeneathRuntime(const Call& call) {
  if (call.beneath_runtime) return true;
  const auto module = callsite::ModuleAt(call.caller - 1);
  return call.api->layer == Layer::kDriver && module &&
         StartsWithAny(BaseName(module->file.path),
                       {"libcudart", "libcublas", "libcudnn", "libcufft", "libcurand",
                        "libcusolver", "libcusparse", "libcudss", "libnvinfer"});
}

// The search would hang in a child that was forked while the loader's lock was held.
unwind::Catcher FindCatcher(const Call& call, const std::type_info* type) {
  return callsite::LoaderIsStuck() ? unwind::Catcher() : unwind::FindCatcher(call.caller, type);
}

bool IsCaught(const unwind::Catcher& catcher) {
  return catcher.outcome == unwind::Outcome::kSpecific ||
         catcher.outcome == unwind::Outcome::kGeneric;
}

log::OomOutcome OutcomeOf(unwind::Outcome outcome, OomMode mode) {
  switch (outcome) {
    case unwind::Outcome::kSpecific:
      return kThrown;
    case unwind::Outcome::kGeneric:
      return mode == OomMode::kThrow ? kThrown : kGenericHandler;
    case unwind::Outcome::kNoexcept:
      return kNoexcept;
    case unwind::Outcome::kInterpreter:
      return kInterpreter;
    case unwind::Outcome::kInFlight:
      return kInFlight;
    case unwind::Outcome::kNoCxxRuntime:
      return kNoCxxRuntime;
    case unwind::Outcome::kNoHandler:
      break;
  }
  return kNoHandler;
}

}  // namespace

Ruling RuleOn(const Call& call, OomMode mode, ThreadState& thread) {
  const unwind::Catcher catcher = FindCatcher(call, nullptr);
  const size_t crossed = IsCaught(catcher) ? catcher.depth + 1 : kNearestFrames;
  const std::span<const uintptr_t> frames = thread.Unwind(call);
  const std::string_view recovering = FindRecoveringCaller(
      frames.first(std::min(crossed, frames.size())), IsCaught(catcher), thread);
  if (!recovering.empty()) return {kCallerRecovers, std::string(recovering), catcher, true};
  if (IsBeneathRuntime(call)) return {kBeneathRuntime, {}, catcher, true};
  if (mode == OomMode::kReturn)
    return {kModeReturn, {}, catcher, call.memory == log::Memory::kPinned};
  if (mode == OomMode::kAuto && call.memory == log::Memory::kPinned) {
    return {kPinned, {}, catcher, true};
  }
  return {OutcomeOf(catcher.outcome, mode), {}, catcher, false};
}

bool HandlerMayThrow(const Call& call, OomMode mode, const std::type_info* type) {
  return mode != OomMode::kReturn && type != nullptr && IsCaught(FindCatcher(call, type));
}

}  // namespace gpuguard::guard

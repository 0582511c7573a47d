#include "preload/policy/oom/oom_rule.h"

#include <algorithm>
#include <array>

#include "base/dl_error.h"
#include "base/function_name.h"
#include "base/large_stack.h"
#include "base/loader.h"
#include "base/text.h"
#include "preload/stacks/native.h"
#include "preload/verdict/names.h"

namespace gpuguard::preload {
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
    const auto module = ModuleAt(frame - 1);
    if (!module) continue;
    std::string_view name = FindCaller(&RecoveringCaller::paths, [&](std::string_view part) {
      return Contains(module->file.path, part);
    });
    if (!name.empty()) return name;
    RunOnLargeStack([&] {
      const DlErrorKeeper keeper;
      const auto functions = inlined_too ? FunctionsAt(thread, *module, frame)
                                         : std::vector{FunctionAt(thread, *module, frame)};
      name = FindCaller(&RecoveringCaller::functions, [&](std::string_view prefix) {
        return std::ranges::any_of(functions, [prefix](const std::string& function) {
          return WithoutSignature(function).starts_with(prefix);
        });
      });
    });
    if (!name.empty()) return name;
  }
  return {};
}

// The search would hang in a child that was forked while the loader's lock was held.
unwind::Catcher FindCatcher(const ProgramCall& origin, const std::type_info* type) {
  return LoaderIsStuck() ? unwind::Catcher() : unwind::FindCatcher(origin.caller, type);
}

bool IsCaught(const unwind::Catcher& catcher) {
  return catcher.outcome == unwind::Outcome::kSpecific ||
         catcher.outcome == unwind::Outcome::kGeneric;
}

log::OomOutcome OutcomeOf(const unwind::Catcher& catcher, OomMode mode, bool has_oom_handler) {
  // A handler for std::bad_alloc may be meant for the host's memory, far above code that deals with
  // the GPU's by itself.
  const bool asked = mode == OomMode::kThrow || catcher.names_our_type;
  switch (catcher.outcome) {
    case unwind::Outcome::kSpecific:
      return asked || has_oom_handler ? kThrown : kGenericHandler;
    case unwind::Outcome::kGeneric:
      return asked ? kThrown : kGenericHandler;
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

Ruling RuleOn(const Call& call, const ProgramCall& origin, OomMode mode, bool has_oom_handler,
              ThreadState& thread) {
  const bool may_throw = mode != OomMode::kReturn && origin.AllowsThrow();
  const unwind::Catcher catcher = may_throw ? FindCatcher(origin, nullptr) : unwind::Catcher();
  const size_t crossed = IsCaught(catcher) ? catcher.depth + 1 : kNearestFrames;
  const std::span<const uintptr_t> frames = thread.Unwind({.caller = origin.caller});
  const std::string_view recovering = FindRecoveringCaller(
      frames.first(std::min(crossed, frames.size())), IsCaught(catcher), thread);
  if (!recovering.empty()) return {kCallerRecovers, std::string(recovering), catcher, true};
  if (!origin.AllowsThrow()) return {kBeneathRuntime, {}, catcher, true};
  if (mode == OomMode::kReturn)
    return {kModeReturn, {}, catcher, call.memory == log::Memory::kPinned};
  if (mode == OomMode::kAuto && call.memory == log::Memory::kPinned) {
    return {kPinned, {}, catcher, true};
  }
  return {OutcomeOf(catcher, mode, has_oom_handler), {}, catcher, false};
}

bool HandlerMayThrow(const ProgramCall& origin, OomMode mode, const std::type_info* type) {
  return mode != OomMode::kReturn && type != nullptr && IsCaught(FindCatcher(origin, type));
}

}  // namespace gpuguard::preload

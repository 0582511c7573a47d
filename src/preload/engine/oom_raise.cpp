// The host's exceptions cross the functions that are not noexcept here, so they hold plain data
// only: a cleanup there would run our private unwinder on an exception that is not its own.

#include <array>
#include <atomic>
#include <tuple>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "gpuguard/gpuguard.h"
#include "preload/engine/engine.h"
#include "preload/engine/process.h"
#include "preload/policy/oom/oom.h"
#include "preload/throw/divert.h"
#include "preload/throw/throw.h"

namespace gpuguard::preload {

namespace {

// What is to be done about a failed allocation, or a launch that was refused for one.
struct OomPlan {
  Call call;
  ProgramCall origin;
  Attempt attempt;
  log::Event event;
  AllocationFailure failure;
  unwind::Catcher catcher;
  bool call_handler;
  bool throws;
  bool watch;  // Where its pointer goes, if the program gets the code.
  std::array<char, 160> message;
};

constinit std::atomic<OomHandler> oom_handler = nullptr;
constinit std::atomic<detail::Invoker> oom_invoker = nullptr;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool in_handler = false;
// On the heap, from a static runtime's driver call until its entry point returns.
[[gnu::tls_model("initial-exec")]] constinit thread_local OomPlan* deferred = nullptr;
// True while we repeat that driver call.
[[gnu::tls_model("initial-exec")]] constinit thread_local bool repeating = false;

template <class Work>
bool WithEngine(Work work) noexcept {
  return RunningEngine() != nullptr &&
         Shielded([&] { work(*RunningEngine(), ThisThread(*RunningEngine())); });
}

void DescribeFailure(OomPlan& plan, const char* api, const log::Event& event,
                     std::string_view ending) {
  plan.failure = {event.bytes, api, event.device, plan.attempt.number};
  plan.message = {};
  Cat("out of memory: ", api, event.bytes != 0 ? " of " + HumanBytes(event.bytes) : "", " failed",
      event.device >= 0 ? Cat(" on GPU ", event.device) : "", ending)
      .copy(plan.message.data(), plan.message.size() - 1);
}

[[gnu::noinline]] bool PlanForAllocation(OomPlan& plan) noexcept {
  return WithEngine([&](Engine& engine, ThreadState& thread) {
    const Call& call = plan.call;
    const OomMode mode = engine.live.oom();
    const bool has_handler = oom_handler != nullptr;
    if (plan.origin.api == nullptr) plan.origin = FindProgramCall(call, thread);
    const Ruling ruling = RuleOn(call, plan.origin, mode, has_handler, thread);
    NoteFailure(engine.session, call, thread, ruling);
    plan.event = thread.event;
    plan.catcher = ruling.catcher;
    plan.call_handler = has_handler && !ruling.hands_off && !in_handler;
    plan.throws = ruling.outcome == log::OomOutcome::kThrown;
    plan.watch = mode != OomMode::kReturn && ruling.outcome != log::OomOutcome::kCallerRecovers &&
                 plan.origin.kind != ProgramCall::kVendor;
    DescribeFailure(plan, plan.origin.api, plan.event, "");
  });
}

[[gnu::noinline]] bool PlanForLaunch(OomPlan& plan) noexcept {
  WithEngine([&](Engine& /*engine*/, ThreadState& thread) {
    const std::optional<Refusal> refusal = std::exchange(thread.refusal, std::nullopt);
    if (!refusal) return;
    plan.origin = refusal->origin;
    plan.catcher = refusal->catcher;
    DescribeFailure(plan, refusal->api, refusal->failure, ", and a kernel was given its pointer");
    plan.throws = true;
  });
  return plan.throws;
}

[[gnu::noinline]] void Watch(const OomPlan& plan) noexcept {
  if (!plan.watch) return;
  WithEngine([&](Engine& engine, ThreadState& thread) {
    engine.ignored.Add(plan.call, plan.origin, plan.event, plan.attempt.told, thread);
  });
}

[[gnu::noinline]] void ClearLastError(const OomPlan& plan) noexcept {
  WithEngine([&](Engine& /*engine*/, ThreadState& thread) {
    thread.last_error.refused_by.reset();
    if (plan.origin.kind == ProgramCall::kDirect) return plan.call.gpu->ClearLastError(plan.call);
    if (const auto get = FindInStaticRuntime(plan.call.caller, "cudaGetLastError", thread)) get();
  });
}

[[gnu::noinline]] void PrepareThrow(const OomPlan& plan, log::OomOutcome outcome) noexcept {
  const Call& call = plan.call;
  if (call.out != nullptr && !plan.origin.IsRuntimesOwn(call, call.out)) *call.out = 0;
  ClearLastError(plan);
  if (call.api->op != Op::kAlloc) return;
  WithEngine([&](Engine& engine, ThreadState& thread) {
    NoteThrow(engine.session, call, thread, outcome);
  });
}

bool MayThrow(void* context, const std::type_info* type) noexcept {
  const OomPlan& plan = *static_cast<const OomPlan*>(context);
  in_handler = false;
  bool allowed = false;
  WithEngine([&](Engine& engine, ThreadState& /*thread*/) {
    allowed = HandlerMayThrow(plan.origin, engine.live.oom(), type);
  });
  if (allowed) PrepareThrow(plan, log::OomOutcome::kHandlerThrew);
  return allowed;
}

// The driver's arguments for an array, or for cudaMalloc3D, ended with the runtime's frames.
bool CanRepeat(const OomPlan& plan) {
  const Call& call = plan.call;
  return plan.origin.kind == ProgramCall::kDirect ||
         (plan.attempt.hook != nullptr && !plan.origin.IsRuntimesOwn(call, call.out) &&
          !plan.origin.IsRuntimesOwn(call, call.out_pitch) && !Contains(plan.origin.api, "3D"));
}

// With none of NVIDIA's frames on the stack. True for another attempt.
bool CarryOut(OomPlan& plan) {
  if (const OomHandler handler = oom_handler; handler != nullptr && plan.call_handler) {
    in_handler = true;
    const bool retry = oom_invoker.load()(handler, plan.failure, MayThrow, &plan);
    in_handler = false;
    if (retry && CanRepeat(plan)) return true;
  }
  if (plan.throws) {
    PrepareThrow(plan, log::OomOutcome::kThrown);
    unwind::ThrowOutOfMemory(plan.catcher, plan.failure, plan.message.data());
  }
  Watch(plan);
  return false;
}

[[gnu::noinline]] void TakeDeferred(OomPlan& plan) noexcept {
  plan = *deferred;
  delete std::exchange(deferred, nullptr);
}

// Stands in for a static runtime's entry point, which has just returned.
int AfterEntryPoint(int status) {
  OomPlan plan;
  TakeDeferred(plan);
  while (status == kOutOfMemory && CarryOut(plan)) {
    repeating = true;
    status = std::apply(plan.attempt.hook, plan.attempt.arguments);
    repeating = false;
    ++plan.attempt.number;
    if (status == kSuccess) ClearLastError(plan);
    if (status == kOutOfMemory && !PlanForAllocation(plan)) break;
  }
  return status;
}

[[gnu::noinline]] void Defer(const OomPlan& plan) noexcept {
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): Shielded catches it.
  if (Shielded([&] { deferred = new OomPlan(plan); })) {
    unwind::DivertReturn(plan.origin.return_slot, AfterEntryPoint);
  }
}

constexpr detail::Preload kPreload = {
    1,
    [](OomHandler handler, detail::Invoker invoker) {
      // Removing a handler must not swap the invoker under a thread that is about to call it.
      if (handler != nullptr) oom_invoker = invoker;
      return oom_handler.exchange(handler);
    },
    [] { return oom_handler.load(); },
};

}  // namespace

bool OnOutOfMemory(const Call& call, const Attempt& attempt) {
  if (repeating) return false;
  OomPlan plan{};
  plan.call = call;
  plan.attempt = attempt;
  if (!(call.api->op == Op::kAlloc ? PlanForAllocation(plan) : PlanForLaunch(plan))) {
    return false;
  }
  if (plan.origin.kind != ProgramCall::kDirect && (plan.throws || plan.call_handler)) {
    Defer(plan);
    return false;
  }
  const bool again = CarryOut(plan);
  if (again) ClearLastError(plan);
  return again;
}

}  // namespace gpuguard::preload

extern "C" [[gnu::visibility("default")]] const gpuguard::detail::Preload* gpuguard_preload() {
  return gpuguard::preload::IsEnabled() ? &gpuguard::preload::kPreload : nullptr;
}

// The host's exceptions cross OnOutOfMemory, so it holds plain data only: a cleanup there would
// run our private unwinder on an exception that is not its own.

#include <array>
#include <atomic>

#include "gpuguard/gpuguard.h"
#include "guard/engine.h"
#include "guard/oom.h"
#include "guard/process.h"
#include "support/text.h"
#include "unwind/throw.h"

namespace gpuguard::guard {
namespace {

constinit std::atomic<OomHandler> oom_handler = nullptr;
constinit std::atomic<detail::Invoker> oom_invoker = nullptr;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool in_handler = false;

struct Plan {
  AllocationFailure failure;
  unwind::Catcher catcher;
  bool call_handler;
  bool throws;
  std::array<char, 160> message;
};

[[gnu::noinline]] bool MakePlan(const Call& call, int attempt, Plan& plan) noexcept {
  return Shielded([&] {
    if (RunningEngine() == nullptr) return;
    Engine& engine = *RunningEngine();
    ThreadState& thread = ThisThread(engine);
    const Ruling ruling = RuleOn(call, engine.live.oom(), thread);
    NoteFailure(engine.session, call, thread, ruling);
    const log::Event& event = thread.event;
    plan = {{event.bytes, call.api->name, event.device, attempt},
            ruling.catcher,
            !ruling.hands_off && !in_handler,
            ruling.outcome == log::OomOutcome::kThrown,
            {}};
    Cat("out of memory: ", call.api->name, event.bytes != 0 ? " of " + HumanBytes(event.bytes) : "",
        " failed", event.device >= 0 ? Cat(" on GPU ", event.device) : "")
        .copy(plan.message.data(), plan.message.size() - 1);
  });
}

[[gnu::noinline]] void PrepareRetry(const Call& call) noexcept {
  Shielded([&] { call.gpu->ClearLastError(call); });
}

[[gnu::noinline]] void PrepareThrow(const Call& call, log::OomOutcome outcome) noexcept {
  if (call.out != nullptr) *call.out = 0;
  Shielded([&] {
    call.gpu->ClearLastError(call);
    if (Engine* engine = RunningEngine())
      NoteThrow(engine->session, call, ThisThread(*engine), outcome);
  });
}

bool MayThrow(void* context, const std::type_info* type) noexcept {
  const Call& call = *static_cast<const Call*>(context);
  in_handler = false;
  bool allowed = false;
  Shielded([&] {
    const Engine* engine = RunningEngine();
    allowed = engine != nullptr && HandlerMayThrow(call, engine->live.oom(), type);
  });
  if (allowed) PrepareThrow(call, log::OomOutcome::kHandlerThrew);
  return allowed;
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

bool OnOutOfMemory(const Call& call, int attempt) {
  Plan plan{};
  if (!MakePlan(call, attempt, plan)) return false;
  if (const OomHandler handler = oom_handler; handler != nullptr && plan.call_handler) {
    in_handler = true;
    const bool retry =
        oom_invoker.load()(handler, plan.failure, MayThrow, const_cast<Call*>(&call));
    in_handler = false;
    if (retry) {
      PrepareRetry(call);
      return true;
    }
  }
  if (!plan.throws) return false;
  PrepareThrow(call, log::OomOutcome::kThrown);
  unwind::ThrowOutOfMemory(plan.catcher, plan.failure, plan.message.data());
}

}  // namespace gpuguard::guard

extern "C" [[gnu::visibility("default")]] const gpuguard::detail::Preload* gpuguard_preload() {
  return gpuguard::guard::IsEnabled() ? &gpuguard::guard::kPreload : nullptr;
}

#include "preload/engine/engine.h"

#include <unistd.h>

#include <utility>

#include "base/loader.h"
#include "base/status.h"
#include "preload/engine/policies.h"
#include "preload/engine/process.h"
#include "preload/record/autograd.h"
#include "preload/record/bypasses.h"
#include "preload/record/initialisation.h"
#include "preload/record/recorder.h"
#include "preload/verdict/error_notes.h"
#include "preload/verdict/fault.h"

namespace gpuguard::preload {
namespace {

// Null if a library has come or gone, a setting has changed or the heap has been collected since
// this thread's last call. Whose engine it is counts only under the shield: outside it, a signal
// handler's fork leaves the child without the log.
ThreadState* UpToDateThread() {
  const ThreadLocals& locals = Locals();
  ThreadState* thread = locals.state;
  const bool current = thread != nullptr && locals.owner == RunningEngine() &&
                       thread->loader_stamp == LoaderStamp() &&
                       !locals.owner->live.HasNewsFor(*thread) &&
                       thread->collections == locals.owner->session.writer.heap().collections();
  return current ? thread : nullptr;
}

// Null if the settings switch the engine off.
[[gnu::noinline]] ThreadState* CatchUp() {
  const NoCancellation no_cancellation;
  Engine* engine = StartEngine();
  if (engine == nullptr) return nullptr;
  ThreadState& thread = ThisThread(*engine);
  thread.loader_stamp = LoaderStamp();
  engine->watchdog.AddThread(thread);
  engine->live.BeforeCall(thread);
  engine->session.sites.CatchUp(thread);
  CheckForBypassesIfNewCode();
  thread.standing_policies = StandingPolicies(*engine, thread);
  ExpectsNoError() = thread.last_error.empty() && !engine->session.output.tracing();
  return &thread;
}

[[gnu::noinline]] void WatchForBackward() {
  Shielded([] {
    if (Engine* engine = RunningEngine())
      engine->session.sites.WatchForBackward(ThisThread(*engine));
  });
}

}  // namespace

bool Enter(const Call& call, Change& change) noexcept {
  if (IsNested(call.frame) || !IsEnabled()) return false;
  bool entered = false;
  ShieldedButCancellable([&] {
    ThreadState* thread = UpToDateThread();
    if (thread == nullptr) thread = CatchUp();
    if (thread == nullptr) return;
    Engine& engine = *Locals().owner;
    thread->policies = PoliciesAtEntry(engine, call, *thread);
    Describe(engine.session, call, *thread);
    if (thread->policies != 0) BeforeRecording(engine, call, *thread, change);
    RecordEntry(engine.session, call, *thread);
    if (thread->policies != 0) BeforeCall(engine, call, *thread, change);
    OpenFrame() = call.frame;
    entered = true;
  });
  return entered;
}

Next Leave(const Call& call, int status) noexcept {
  Next next = Next::kReturn;
  ShieldedButCancellable([&] {
    ThreadLocals& locals = Locals();
    // Not so if the vendor forked, or a call on another stack has taken this thread's record.
    const bool ours = std::exchange(OpenFrame(), 0) == call.frame && locals.state != nullptr &&
                      locals.owner == RunningEngine();
    if (!ours || !IsEnabled()) return;
    Engine& engine = *locals.owner;
    ThreadState& thread = *locals.state;
    if ((thread.policies & kCheckPolicy) != 0) engine.checks.OnReturn(call, thread, status);
    if ((thread.policies & kFencePolicy) != 0) FencePolicy::OnReturn(thread);
    RecordReturn(engine.session, call, thread, status);
    thread.policies = PoliciesAtReturn(engine, thread);
    if (thread.policies != 0) next = AfterCall(engine, call, thread);
  });
  return next;
}

void OnAlarm(const log::Alarm& alarm, int status, int device) noexcept {
  Engine* engine = RunningEngine();
  if (engine == nullptr || !IsEnabled()) return;
  Shielded([&] { OnAlarm(engine->session, ThisThread(*engine), alarm, status, device); });
}

bool EnterKernelLoad(const Call& call) noexcept {
  Engine* engine = RunningEngine();
  if (engine == nullptr || IsNested(call.frame)) return false;
  bool entered = false;
  Shielded([&] {
    ThreadState& thread = ThisThread(*engine);
    // A runtime's call stands for the driver's beneath it.
    if (thread.waits.call != nullptr && thread.event.op == Op::kNameKernel) return;
    engine->watchdog.AddThread(thread);
    engine->session.sites.CatchUp(thread);
    RecordKernelLoad(engine->session, call, thread);
    entered = true;
  });
  return entered;
}

void LeaveKernelLoad() noexcept {
  Engine* engine = RunningEngine();
  if (engine == nullptr || !IsEnabled()) return;
  Shielded([engine] {
    ThreadState& thread = ThisThread(*engine);
    WaitTable::Close(thread.waits.call);
  });
}

void AfterQuietCall(const Call& call, int status) noexcept {
  if (!IsEnabled()) return;
  const Vendor vendor = call.api->vendor;
  if (status == kSuccess) {
    if (IsInitialised(vendor)) return;
    Shielded([&] {
      const ThreadLocals& locals = Locals();
      if (!IsNested(call.frame) || locals.state == nullptr || locals.owner != RunningEngine()) {
        return NoteInitialisation(call, call.api->name);
      }
      const log::HeapView heap = locals.owner->session.writer.heap().view();
      NoteInitialisation(call, heap.Text(locals.state->event.api));
    });
    return;
  }
  // A program that looks for a GPU and finds none gets no log, and the driver has no last error.
  const bool in_use = IsOutOfService(status)
                          ? status == kNotInitialised && IsInherited(vendor)
                          : call.api->op != Op::kInit && call.api->layer == Layer::kRuntime &&
                                (IsInitialised(vendor) || vendor == Vendor::kHip);
  const bool matters = in_use || call.api->op == Op::kLastError;
  if (Change none; matters && Enter(call, none)) Leave(call, status);
}

void AfterErrorText(int status) noexcept {
  const ThreadLocals& locals = Locals();
  if (status == kSuccess || locals.state == nullptr || locals.owner != RunningEngine() ||
      !IsEnabled()) {
    return;
  }
  Shielded([&] { locals.owner->misuses.AfterErrorText(*locals.state, status); });
}

const char* WithVerdict(Vendor vendor, int status, const char* text) noexcept {
  const Engine* engine = RunningEngine();
  if (text == nullptr || engine == nullptr || !engine->session.faulted || !IsEnabled()) return text;
  Shielded([&] { text = WithErrorNote(engine->session, vendor, status, text); });
  return text;
}

void Observe(const Call& call) noexcept {
  if (!IsEnabled()) return;
  Shielded([&] {
    if (call.api->op == Op::kNameKernel) {
      Names().Learn(call);
    } else if (call.api->op == Op::kForgetKernels) {
      Names().ForgetModule(call.address);
    } else if (call.shares) {
      if (Engine* running = RunningEngine()) running->checks.Share(call.address);
    } else if (call.out_total != nullptr) {
      // Merely asking about a device starts no log.
      const Engine* running = RunningEngine();
      FitToBudget(
          (running != nullptr ? running->session.settings : ReadSettings(environ)).fail_alloc,
          call);
    }
  });
}

void OnAutogradNode(AutogradNode node) noexcept {
  ShieldedButCancellable([node] {
    const ThreadLocals& locals = Locals();
    Engine* engine = RunningEngine();
    if (engine == nullptr) return;
    const bool known = locals.state != nullptr && locals.owner == engine;
    engine->session.sites.CaptureForward(node, known ? *locals.state : ThisThread(*engine));
  });
}

void OnBackwardPass() noexcept {
  if (!passes_are_announced) passes_are_announced = true;
  WatchForBackward();
}

[[gnu::flatten]] void AfterBackwardHint(uintptr_t frame) noexcept {
  if (IsNested(frame) || !IsEnabled()) return;
  bool ruled_out = false;
  ShieldedButCancellable([&] {
    const ThreadState* thread = UpToDateThread();
    ruled_out = thread != nullptr && SiteTable::RulesOutBackward(*thread);
  });
  if (!ruled_out) WatchForBackward();
}

}  // namespace gpuguard::preload

#include "preload/engine/engine.h"

#include <unistd.h>

#include <utility>

#include "base/loader.h"
#include "base/status.h"
#include "preload/engine/process.h"
#include "preload/policy/oom/oom.h"
#include "preload/record/bypasses.h"
#include "preload/record/initialisation.h"
#include "preload/record/recorder.h"
#include "preload/record/refusal.h"
#include "preload/verdict/fault.h"
#include "preload/verdict/trace.h"

namespace gpuguard::preload {
namespace {

// Whether a call of this kind concerns no policy that is on by default, unless it fails.
bool IsRoutine(const Call& call) {
  using enum Op;
  constexpr uint32_t kRoutine = [] {
    uint32_t set = 0;
    for (const Op op : {kLaunch, kCopy, kSet, kAlloc, kFree, kDeviceSync, kStreamSync, kEventSync,
                        kStreamQuery, kEventQuery, kEventCreate, kEventRecord, kEventDestroy,
                        kStreamOther, kSetDevice, kOther}) {
      set |= 1U << static_cast<int>(op);
    }
    return set;
  }();
  const auto op = static_cast<int>(call.api->op);
  // The vendor has more to tell of those kinds of memory.
  return op < 32 && (kRoutine >> op & 1) != 0 && call.edit == GraphEdit::kNone &&
         call.memory != log::Memory::kPool && call.memory != log::Memory::kIpc &&
         call.out_pitch == nullptr;
}

// Null unless this thread's last call left the policies with nothing to do, and nothing has
// changed.
ThreadState* SettledThread() {
  const ThreadLocals& locals = Locals();
  ThreadState* thread = locals.state;
  const bool settled = thread != nullptr && locals.owner == RunningEngine() &&
                       thread->settled_stamp == LoaderStamp() &&
                       !locals.owner->live.HasNewsFor(*thread);
  return settled ? thread : nullptr;
}

void NoteWhetherSettled(Engine& engine, ThreadState& thread) {
  const bool quiet = thread.last_error.empty() && !engine.session.output.tracing();
  const int status = thread.event.status;
  const bool settled = quiet && (status == kSuccess || status == kNotReady) &&
                       thread.pending_ooms.empty() && !engine.checks.on() && !thread.modes->waits &&
                       thread.modes->markers.empty();
  ExpectsNoError() = quiet;
  thread.settled_stamp = settled ? thread.loader_stamp : 0;
}

[[gnu::noinline]] bool EnterFully(const Call& call, Change& change) noexcept {
  if (!IsEnabled()) return false;
  bool entered = false;
  Shielded([&] {
    Engine* engine = StartEngine();
    if (engine == nullptr) return;
    Session& session = engine->session;
    ThreadState& thread = ThisThread(*engine);
    thread.is_routine = false;
    thread.settled_stamp = 0;
    thread.loader_stamp = LoaderStamp();
    engine->watchdog.AddThread(thread);
    engine->live.BeforeCall(thread);
    if (IsLaunch(call.api->op) && !thread.pending_ooms.empty()) GiveUpOnRetries(session, thread);
    CheckForBypassesIfNewCode();
    Describe(session, call, thread);
    if (engine->checks.on()) engine->checks.BeforeWaits(call, thread);
    if (thread.modes->waits || SyncPolicy::EndangersQueries(call.api->op)) {
      engine->sync.BeforeCall(call, thread);
    }
    if (engine->checks.on()) engine->checks.BeforeRecording(call, thread);
    const bool keep_graph = call.edit == GraphEdit::kDestroyExec && engine->graphs.MustKeep(call);
    engine->graphs.BeforeCall(call, thread);
    if (!thread.modes->markers.empty()) engine->markers.BeforeCall(call, thread);
    const bool watched = engine->ignored.Watches(call) && engine->live.oom() != OomMode::kReturn;
    // The driver is about to be given that handle anyway.
    thread.must_know_arguments = watched && call.api->layer == Layer::kDriver;
    RecordEntry(session, call, thread);
    if (watched) change = engine->ignored.Decide(call, thread);
    if (engine->checks.on() && change.status == 0) change = engine->checks.Decide(call, thread);
    change.skip = keep_graph;
    change.reads_refusal = ReadsRefusal(call, thread);
    OpenFrame() = call.frame;
    entered = true;
  });
  return entered;
}

[[gnu::noinline]] Next LeaveFully(const Call& call, int status) noexcept {
  Next next = Next::kReturn;
  Shielded([&] {
    ThreadLocals& locals = Locals();
    // Not so if the vendor forked, or a call on another stack has taken this thread's record.
    const bool ours = std::exchange(OpenFrame(), 0) == call.frame && locals.state != nullptr &&
                      locals.owner == RunningEngine();
    if (!ours || !IsEnabled()) return;
    Engine& engine = *locals.owner;
    Session& session = engine.session;
    ThreadState& thread = *locals.state;
    const log::Event& event = thread.event;
    if (engine.checks.on()) engine.checks.OnReturn(call, thread, status);
    RecordReturn(session, call, thread, status);
    FollowRefusal(call, thread);
    if (session.output.tracing()) Trace(session, thread);
    engine.misuses.AfterCall(call, thread);
    if (status != kSuccess && IsFault(event.vendor, event.op, status)) {
      OnFault(session, thread, event);
    }
    if (engine.graphs.AfterCall(call, thread)) next = Next::kRepeat;
    if (!thread.modes->markers.empty() || MarkerPolicy::EndsPinning(event.op)) {
      engine.markers.AfterCall(call, thread);
    }
    if (thread.modes->waits || thread.blocks_queries) engine.sync.AfterCall(call, thread);
    if (engine.checks.on()) engine.checks.AfterCall(call, thread);
    engine.sync.EndTurn(thread);
    engine.ignored.AfterCall(call, thread);
    if ((event.flags & log::kRefused) != 0) {
      if (thread.refusal) next = Next::kOutOfMemory;
    } else if (event.op != Op::kAlloc) {
      NoteOtherCall(session, call, thread);
    } else if (event.status == kSuccess) {
      NoteAllocation(session, call, thread);
    } else if (event.status == kOutOfMemory) {
      next = Next::kOutOfMemory;
    }
    NoteWhetherSettled(engine, thread);
  });
  return next;
}

}  // namespace

// Nearly all calls are routine, and skip the policies. Whose engine it is counts only under the
// shield: outside it, a signal handler's fork leaves the child without the log.
[[gnu::flatten]] bool Enter(const Call& call, Change& change) noexcept {
  if (IsNested(call.frame)) return false;
  bool entered = false;
  if (IsRoutine(call) && main_switch == Switch::kOn) {
    Shielded<false>([&] {
      ThreadState* thread = SettledThread();
      ThreadLocals& locals = Locals();
      if (thread == nullptr || locals.owner->ignored.Watches(call)) return;
      entered = thread->is_routine = RecordRoutineEntry(locals.owner->session, call, *thread);
      if (entered) OpenFrame() = call.frame;
    });
  }
  return entered || EnterFully(call, change);
}

[[gnu::flatten]] Next Leave(const Call& call, int status) noexcept {
  bool left = false;
  if (status == kSuccess && main_switch == Switch::kOn) {
    Shielded<false>([&] {
      ThreadLocals& locals = Locals();
      ThreadState* thread = locals.state;
      left = OpenFrame() == call.frame && thread != nullptr && thread->is_routine &&
             locals.owner == RunningEngine() && (thread->event.flags & log::kCaptured) == 0 &&
             locals.owner->misuses.HasMetGpu(thread->event);
      if (!left) return;
      OpenFrame() = 0;
      RecordRoutineReturn(locals.owner->session, call, *thread);
    });
  }
  return left ? Next::kReturn : LeaveFully(call, status);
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
    const std::lock_guard lock(engine->session.mutex);
    engine->session.waits.Close(thread.waits.call);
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
      const log::HeapView heap(locals.owner->session.writer.heap().Bytes());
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

[[gnu::flatten]] void AfterBackwardHint(uintptr_t frame) noexcept {
  if (IsNested(frame) || !IsEnabled()) return;
  bool ruled_out = false;
  Shielded<false>([&] {
    const ThreadState* thread = SettledThread();
    ruled_out = thread != nullptr && SiteTable::RulesOutBackward(*thread);
  });
  if (ruled_out) return;
  Shielded([] {
    if (Engine* engine = RunningEngine())
      engine->session.sites.WatchForBackward(ThisThread(*engine));
  });
}

}  // namespace gpuguard::preload

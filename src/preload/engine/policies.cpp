#include "preload/engine/policies.h"

#include "preload/policy/callbacks/callbacks.h"
#include "preload/policy/oom/oom.h"
#include "preload/record/refusal.h"
#include "preload/verdict/fault.h"
#include "preload/verdict/trace.h"

namespace gpuguard::preload {
namespace {

Next FollowAllocations(Engine& engine, const Call& call, ThreadState& thread) {
  const log::Event& event = thread.event;
  engine.ignored.AfterCall(call, thread);
  if ((event.flags & log::kRefused) != 0)
    return thread.refusal ? Next::kOutOfMemory : Next::kReturn;
  if (event.op != Op::kAlloc) {
    NoteOtherCall(engine.session, call, thread);
  } else if (event.status == kSuccess) {
    NoteAllocation(engine.session, call, thread);
  }
  return event.op == Op::kAlloc && event.status == kOutOfMemory ? Next::kOutOfMemory
                                                                : Next::kReturn;
}

}  // namespace

uint32_t StandingPolicies(Engine& engine, const ThreadState& thread) {
  uint32_t policies = 0;
  if (thread.modes->waits) policies |= kSyncPolicy;
  if (!thread.modes->markers.empty()) policies |= kMarkerPolicy;
  if (engine.checks.on()) policies |= kCheckPolicy;
  if (engine.fence.on()) policies |= kFencePolicy;
  if (engine.races.on()) policies |= kRacePolicy;
  if (engine.session.output.tracing()) policies |= kTracePolicy;
  return policies;
}

void BeforeRecording(Engine& engine, const Call& call, ThreadState& thread, Change& change) {
  const NoCancellation no_cancellation;
  const auto cares = [&thread](Policy policy) { return (thread.policies & policy) != 0; };
  if (cares(kOomPolicy) && IsLaunch(call.api->op)) {
    GiveUpOnRetries(engine.session, thread);
    engine.tensor_failures.GoesOn(thread);
  }
  if (cares(kCheckPolicy)) engine.checks.BeforeWaits(call, thread);
  if (cares(kSyncPolicy)) engine.sync.BeforeCall(call, thread);
  if (cares(kCheckPolicy)) engine.checks.BeforeRecording(call, thread);
  if (cares(kGraphPolicy)) {
    change.skip = call.edit == GraphEdit::kDestroyExec && engine.graphs.MustKeep(call);
    engine.graphs.BeforeCall(call, thread);
  }
  if (cares(kFencePolicy)) engine.fence.BeforeCall(call, thread, change);
  if (cares(kMarkerPolicy)) engine.markers.BeforeCall(call, thread);
  // The driver is about to be given that handle anyway.
  thread.must_know_arguments = engine.ignored.Watches(call) &&
                               engine.live.oom() != OomMode::kReturn &&
                               call.api->layer == Layer::kDriver;
}

void BeforeCall(Engine& engine, const Call& call, ThreadState& thread, Change& change) {
  const NoCancellation no_cancellation;
  const auto cares = [&thread](Policy policy) { return (thread.policies & policy) != 0; };
  const bool skip = change.skip;
  if (cares(kRacePolicy)) engine.races.BeforeCall(call, thread);
  if (cares(kOomPolicy) && engine.ignored.Watches(call) && engine.live.oom() != OomMode::kReturn) {
    change = engine.ignored.Decide(call, thread);
  }
  if (cares(kCheckPolicy) && change.status == 0) change = engine.checks.Decide(call, thread);
  if (cares(kCallbackPolicy)) WrapCallback(engine.session, call, thread, change);
  change.skip = skip;
  change.reads_refusal = ReadsRefusal(call, thread);
  thread.must_know_arguments = false;
}

Next AfterCall(Engine& engine, const Call& call, ThreadState& thread) {
  const NoCancellation no_cancellation;
  const auto cares = [&thread](Policy policy) { return (thread.policies & policy) != 0; };
  Session& session = engine.session;
  const log::Event& event = thread.event;
  if (cares(kCallbackPolicy)) AfterQueueingCallback(thread);
  FollowRefusal(call, thread);
  if (cares(kTracePolicy) && session.output.tracing()) Trace(session, thread);
  if (cares(kMisusePolicy)) engine.misuses.AfterCall(call, thread);
  if (event.status != kSuccess && IsFault(event.vendor, event.op, event.status))
    OnFault(session, thread, event);
  const bool repeat = cares(kGraphPolicy) && engine.graphs.AfterCall(call, thread);
  if (cares(kRacePolicy)) engine.races.AfterCall(call, thread);
  if (cares(kMarkerPolicy)) engine.markers.AfterCall(call, thread);
  if (cares(kSyncPolicy)) engine.sync.AfterCall(call, thread);
  if (cares(kCheckPolicy)) engine.checks.AfterCall(call, thread);
  if (cares(kFencePolicy)) engine.fence.AfterCall(call, thread);
  if (cares(kSyncPolicy)) engine.sync.EndTurn(thread);
  const Next next = cares(kOomPolicy) ? FollowAllocations(engine, call, thread) : Next::kReturn;
  ExpectsNoError() = thread.last_error.empty() && !session.output.tracing();
  return next == Next::kReturn && repeat ? Next::kRepeat : next;
}

}  // namespace gpuguard::preload

#include "preload/policy/sync/sync.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "preload/record/recorder.h"
#include "preload/verdict/fault.h"
#include "preload/verdict/names.h"

namespace gpuguard::preload {
namespace {

using enum Op;

// A default stream has no handle of its own: it can be named only from its context and thread.
bool CanName(const StreamState& stream, const ThreadState& thread) {
  if (stream.type == log::StreamType::kLegacy) return stream.context == thread.context;
  if (stream.type != log::StreamType::kPerThread) return stream.reachable_as != 0;
  return stream.context == thread.context && stream.thread == thread.serial;
}

}  // namespace

std::string SyncPolicy::Timeout() const {
  return Cat(HumanDuration(session_.settings.sync_timeout_ns), " (GPUGUARD_SYNC_TIMEOUT)");
}

bool SyncPolicy::Chooses(const ThreadState& thread) const {
  if (!IsWork(thread.event.op) || (thread.event.flags & log::kCaptured) != 0) return false;
  const Selector& selector = thread.modes->sync;
  // By the next launch, a copy's stream may be one that cannot be named any more.
  if (!IsLaunch(thread.event.op)) return selector.text() == "1";
  return selector.ChoosesLaunch(thread.event.launch) ||
         (thread.kernel != nullptr && thread.kernel->chosen.Of(selector, thread.kernel->mangled));
}

// Two threads' launches must not overlap. A turn that lasts longer than its waits can is stuck
// inside the vendor, perhaps waiting for this very thread, and is taken away.
void SyncPolicy::TakeTurn(ThreadState& thread) {
  const uint64_t longest = 3 * session_.settings.sync_timeout_ns;
  for (const Deadline pace(UINT64_MAX);; pace.Pause()) {
    uint64_t taken = turn_;
    thread.turn = Now(CLOCK_MONOTONIC);
    if ((taken == 0 || thread.turn > taken + longest) &&
        turn_.compare_exchange_strong(taken, thread.turn)) {
      return;
    }
  }
}

// Work that is not chosen would be a suspect too, if it began beside another thread's chosen
// launch.
void SyncPolicy::LetTurnPass() {
  const uint64_t taken = turn_;
  if (taken == 0) return;
  const uint64_t end = taken + 3 * session_.settings.sync_timeout_ns;
  for (const Deadline pace(UINT64_MAX); turn_ == taken && Now(CLOCK_MONOTONIC) < end;) pace.Pause();
}

void SyncPolicy::StopQueries(ThreadState& thread) {
  // It is still set if the thread's last call was left by an exception.
  if (!std::exchange(thread.blocks_queries, true)) ++hazards_;
  if (queries_ == 0) return;
  for (const Deadline deadline(session_.settings.sync_timeout_ns); queries_ != 0;) {
    if (!deadline.Pause()) return;
  }
}

SyncPolicy::Wait SyncPolicy::Poll(const Call& call, ThreadState& thread, uint32_t id,
                                  bool after_launch) {
  StreamOrder& order = session_.order;
  std::unique_lock lock(session_.mutex);
  StreamState* stream = order.Find(id);
  if (stream == nullptr || !CanName(*stream, thread) || order.IsOffLimits(*stream)) {
    return Wait::kCannotAsk;
  }
  ++queries_;
  if (hazards_ != 0 && id != thread.event.stream) {
    --queries_;
    return Wait::kBusy;
  }
  VectorClock covered;
  order.AddStream(*stream, covered);
  const Address handle = stream->record->handle;
  const int device = stream->device;
  const log::StreamType type = stream->type;
  lock.unlock();
  const std::optional<int> status = call.gpu->QueryStream(call, handle);
  lock.lock();
  --queries_;

  if (status == kNotReady) return Wait::kBusy;
  if (status == kSuccess) {
    order.Prove(covered);
    if (StreamState* drained = order.Find(id)) drained->stalled_until = 0;
    return Wait::kIdle;
  }
  if (status && IsFault(thread.event.vendor, kGuardWait, *status)) {
    const uint64_t now = Now(CLOCK_REALTIME);
    log::Event wait = {.start_ns = now,
                       .end_ns = now,
                       .launch = after_launch ? thread.event.launch : 0,
                       .site = thread.event.site,
                       .api = session_.writer.heap().AddText("GPUGUARD_SYNC"),
                       .thread = thread.id,
                       .stream = id,
                       .status = *status,
                       .device = static_cast<int16_t>(device),
                       .flags = static_cast<uint16_t>(thread.event.flags | log::kReturned),
                       .op = kGuardWait,
                       .vendor = thread.event.vendor,
                       .stream_type = type};
    lock.unlock();
    RecordOwnEvent(session_, thread, wait);
    OnFault(session_, thread, wait);
  }
  return Wait::kCannotAsk;
}

SyncPolicy::Wait SyncPolicy::Drain(const Call& call, ThreadState& thread, uint32_t id,
                                   bool after_launch) {
  for (const Deadline deadline(session_.settings.sync_timeout_ns); !session_.faulted;) {
    const Wait state = Poll(call, thread, id, after_launch);
    if (state != Wait::kBusy) return state;
    const bool in_time = deadline.Pause();
    const std::lock_guard lock(session_.mutex);
    StreamState* stream = session_.order.Find(id);
    if (stream == nullptr || stream->stalled()) return Wait::kBusy;
    if (!in_time) {
      stream->Stall();
      // NCCL's kernels usually end by themselves, so a later launch may wait for one; but only once
      // in vain.
      if (const auto last = last_collectives_.find(id); last != last_collectives_.end()) {
        exempt_collectives_.insert(last->second);
      }
      return Wait::kTimedOut;
    }
  }
  return Wait::kCannotAsk;
}

bool SyncPolicy::WaitFor(const Call& call, ThreadState& thread, uint32_t id) {
  return Drain(call, thread, id, false) == Wait::kIdle;
}

bool SyncPolicy::IsBusy(uint32_t id) {
  const std::lock_guard lock(session_.mutex);
  const StreamState* stream = session_.order.Find(id);
  return stream != nullptr && !stream->idle();
}

void SyncPolicy::BeforeCall(const Call& call, ThreadState& thread) {
  if (!thread.modes->waits) return StopQueries(thread);
  // This is the last chance to learn that the stream's work has finished.
  if (call.api->op == kStreamDestroy && IsBusy(thread.event.stream)) {
    Drain(call, thread, thread.event.stream, false);
  }
  if (EndangersQueries(call.api->op)) StopQueries(thread);
  thread.stream_was_idle = false;
  if (session_.faulted || (thread.kernel != nullptr && thread.kernel->collective)) return;
  if (!Chooses(thread)) {
    if (IsWork(call.api->op) && (thread.event.flags & log::kCaptured) == 0) LetTurnPass();
    return;
  }

  TakeTurn(thread);
  std::unique_lock lock(session_.mutex);
  std::vector<uint32_t> streams = session_.order.BusyStreams(thread.event.vendor);
  lock.unlock();
  // Its own stream may be held up by something that is not work, such as a host function.
  std::erase(streams, thread.event.stream);
  streams.push_back(thread.event.stream);
  for (const uint32_t id : streams) {
    const Wait state = Drain(call, thread, id, false);
    thread.stream_was_idle = state == Wait::kIdle;
    if (state == Wait::kTimedOut) {
      session_.Notice(Cat("sync mode: a stream was still busy after ", Timeout(),
                          "; its launches are skipped until it drains"));
    }
  }
  session_.synced_launch = thread.event.launch;
}

void SyncPolicy::WaitForLaunch(const Call& call, ThreadState& thread) {
  Kernel* kernel = thread.kernel;
  if (kernel != nullptr && kernel->collective) {
    session_.Notice("sync mode skipped NCCL's kernels, which wait for their peers",
                    Verbosity::kInfo);
    const std::lock_guard lock(session_.mutex);
    if (!exempt_collectives_.contains(kernel->mangled)) return;
    kernel->exempt = true;
  }
  std::unique_lock lock(session_.mutex);
  if (kernel != nullptr ? kernel->exempt.load() : exempt_graphs_.contains(call.address)) {
    if (StreamState* stream = session_.order.Find(thread.event.stream)) stream->Stall();
    return;
  }
  lock.unlock();
  if (Drain(call, thread, thread.event.stream, true) != Wait::kTimedOut) return;

  const bool exempt = thread.stream_was_idle && IsLaunch(thread.event.op);
  if (exempt && kernel != nullptr) {
    kernel->exempt = true;
  } else if (exempt) {
    const std::lock_guard graphs_lock(session_.mutex);
    exempt_graphs_.insert(call.address);
  }
  session_.Notice(
      Cat("sync mode skipped ", NameOfWork(session_, thread), ", unfinished after ", Timeout(),
          exempt ? ". It is not waited for again, nor is its" : ". Nothing is waited for on its",
          " stream until that drains"));
}

void SyncPolicy::AfterCall(const Call& call, ThreadState& thread) {
  if (std::exchange(thread.blocks_queries, false)) --hazards_;
  if (thread.event.ordinal != 0 && thread.event.status == kSuccess) {
    const std::lock_guard lock(session_.mutex);
    last_collectives_.erase(thread.event.stream);
    if (thread.kernel != nullptr && thread.kernel->collective)
      last_collectives_[thread.event.stream] = thread.kernel->mangled;
  }
  // A kernel may have got its name, and so its choice, only from this launch.
  if (!session_.faulted && Chooses(thread)) {
    chose_any_ = true;
    if (thread.event.status == kSuccess) WaitForLaunch(call, thread);
  }
  if (uint64_t launch = thread.event.launch)
    session_.synced_launch.compare_exchange_strong(launch, 0);
}

void SyncPolicy::EndTurn(ThreadState& thread) {
  if (uint64_t turn = std::exchange(thread.turn, 0)) turn_.compare_exchange_strong(turn, 0);
}

void SyncPolicy::AtExit(const Selector& selector) {
  if (!chose_any_) session_.NoteThatNoneWasChosen("GPUGUARD_SYNC", selector);
}

}  // namespace gpuguard::preload

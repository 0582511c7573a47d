#include "preload/policy/oom/tensor_failures.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"
#include "log/shared_memory.h"
#include "preload/record/recorder.h"
#include "preload/verdict/verdicts.h"

namespace gpuguard::preload {
namespace {

using enum log::OomState;

// The driver's refusal that has led to PyTorch's, if it was asked.
std::optional<PendingOom> TakeDriversFailure(ThreadState& thread) {
  auto& all = thread.pending_ooms;
  const auto found = std::ranges::find_if(all, [&event = thread.event](const PendingOom& pending) {
    const log::Event& call = pending.oom.call;
    return pending.oom.outcome == log::OomOutcome::kCallerRecovers && call.device == event.device &&
           call.site.python == event.site.python;
  });
  if (found == all.end()) return std::nullopt;
  const PendingOom pending = *found;
  all.erase(found);
  return pending;
}

// At its own limit PyTorch makes no call, so an event stands in for one.
PendingOom RecordOwnFailure(Session& session, ThreadState& thread) {
  log::Event event = thread.event;
  event.start_ns = event.end_ns = Now(CLOCK_REALTIME);
  event.api = session.writer.heap().AddText("CachingAllocator::malloc");
  event.thread = thread.id;
  event.status = kOutOfMemory;
  event.flags |= log::kReturned;
  event.op = Op::kAlloc;
  event.memory = log::Memory::kTensor;
  RecordOwnEvent(session, thread, event);
  const log::Oom oom{
      .outcome = log::OomOutcome::kAllocatorLimit, .attempts = 1, .count = 1, .call = event};
  return {0, nullptr, oom, nullptr};
}

}  // namespace

bool TensorFailures::Add(ThreadState& thread) {
  const uint64_t requested = thread.event.bytes;
  std::optional<PendingOom> pending = TakeDriversFailure(thread);
  if (!pending) pending = RecordOwnFailure(session_, thread);
  log::Oom& oom = pending->oom;

  const std::lock_guard lock(session_.mutex);
  const std::lock_guard ledger_lock(session_.ledger_mutex);
  const auto slots = session_.writer.ooms();
  Accounts& accounts = session_.ledger.accounts();
  log::Shortage shortage{.sequence = oom.call.sequence};
  // It stays in the slot of the driver's failure, since each slot has its own figures.
  auto slot = std::ranges::find_if(slots, [&oom](const log::Oom& one) {
    return one.state == kPending && one.call.sequence == oom.call.sequence;
  });
  if (slot != slots.end()) {
    const log::Shortage& asked = accounts.ShortageIn(slot - slots.begin());
    shortage.free_bytes = asked.free_bytes;
    shortage.total_bytes = asked.total_bytes;
    log::Publish(slot->state, kEmpty);
  }
  const std::vector<log::Holder> holders = accounts.FindHolders(oom, shortage);

  // It takes the place of an earlier one from its line, since it is the last that a job dies of.
  const auto repeated = std::ranges::find_if(slots, [&oom](const log::Oom& earlier) {
    return earlier.state == kUnrecovered && earlier.outcome == oom.outcome &&
           earlier.call.site == oom.call.site && earlier.call.device == oom.call.device;
  });
  const bool repeats = repeated != slots.end();
  if (repeats) oom.count += repeated->count;
  if (slot == slots.end()) {
    slot = repeats ? repeated : std::ranges::find(slots, kEmpty, &log::Oom::state);
  }
  oom.state = kUnrecovered;
  log::Section& section = session_.writer.header().sections[log::kOoms];
  if (slot == slots.end()) {
    ++section.dropped;
  } else {
    accounts.Store(slot - slots.begin(), shortage);
    session_.tensors.StoreShortage(slot - slots.begin(), oom, requested, holders);
    log::Oom hidden = oom;
    hidden.state = slot->state;
    *slot = hidden;
    log::Publish(slot->state, kUnrecovered);
    if (repeats && repeated != slot) log::Publish(repeated->state, kEmpty);
    if (!repeats) log::Publish(section.used, section.used + 1);
  }
  newest_ = oom;
  launches_then_ = session_.launches();
  State none = State::kNone;
  return state_.compare_exchange_strong(none, State::kUntold);
}

log::Oom TensorFailures::Newest() {
  const std::lock_guard lock(session_.mutex);
  return newest_;
}

void TensorFailures::GoesOn(ThreadState& thread) {
  State untold = State::kUntold;
  if (state_.compare_exchange_strong(untold, State::kTold)) {
    PrintCaughtOom(session_, thread, Newest());
  }
}

void TensorFailures::AtExit(ThreadState& thread, int status) {
  std::unique_lock lock(session_.mutex);
  const bool worked_on = session_.launches() - launches_then_ >= log::kLaunchesOfRealWork;
  lock.unlock();
  if (state_ == State::kNone) return;
  if (status == 0 || worked_on) return GoesOn(thread);
  state_ = State::kNone;
  PrintOom(session_, thread, Newest());
}

}  // namespace gpuguard::preload

#include "preload/record/wait_table.h"

#include <algorithm>
#include <new>
#include <utility>

#include "base/clock.h"
#include "base/status.h"
#include "log/shared_memory.h"
#include "preload/record/thread_state.h"

namespace gpuguard::preload {
namespace {

using enum Op;

// A short loop stays in the ring whole.
constexpr uint64_t kCallsBeforeFolding = 64;
constexpr size_t kMostRemembered = 4096;

bool IsQuery(Op op) { return op == kStreamQuery || op == kEventQuery; }

// Frameworks put these around each query. Any other call is the thread getting on with its work.
bool FitsInLoop(Op op) {
  return IsQuery(op) || op == kLastError || op == kSetDevice || op == kOther;
}

bool Claim(log::Wait& slot) {
  uint64_t empty = 0;
  return std::atomic_ref(slot.id).compare_exchange_strong(empty, log::Wait::kBeingWritten);
}

auto TargetOf(const log::Event& event) { return std::pair(event.address, event.stream); }

auto KeyOf(const log::Event& event) {
  return std::tuple(event.api, event.site, event.address, event.stream);
}

}  // namespace

WaitTable::WaitTable(log::Writer& writer)
    : writer_(writer),
      section_(writer.header().sections[log::kHangs]),
      summary_(*new (writer.Table<char>(log::kHangs).data()) log::WaitSummary),
      slots_(reinterpret_cast<log::Wait*>(&summary_ + 1),
             (section_.capacity - sizeof summary_) / sizeof(log::Wait)) {
  section_.used = sizeof summary_;
}

[[gnu::noinline]] log::Wait* WaitTable::FindFree() {
  for (size_t index = 0; index < slots_.size(); ++index) {
    if (log::Acquire(slots_[index].id) != 0 || !Claim(slots_[index])) continue;
    log::RaiseTo(section_.used, sizeof summary_ + (index + 1) * sizeof(log::Wait));
    return &slots_[index];
  }
  ++std::atomic_ref(section_.dropped);
  return nullptr;
}

void WaitTable::Open(log::Wait*& slot, log::Wait* spare, const log::Event& call, uint64_t since_ns,
                     uint64_t polls, uint64_t longest_pause_ns) {
  Close(slot);
  slot = spare != nullptr ? spare : FindFree();
  if (slot == nullptr) return;
  log::Fence();
  slot->since_ns = since_ns;
  log::Publish(slot->watched_ns, 0);
  slot->polls = polls;
  slot->polled_ns = polls != 0 ? since_ns : 0;
  slot->watched_at_poll_ns = 0;
  slot->longest_pause_ns = longest_pause_ns;
  slot->call = call;
  log::Publish(slot->id, since_ns);
}

// Claiming a slot takes an atomic instruction, so idle threads may keep an eighth of them.
void WaitTable::CloseCall(ThreadWaits& waits) {
  if (waits.call == nullptr || waits.spare != nullptr || waits.call >= &slots_[slots_.size() / 8]) {
    return Close(waits.call);
  }
  waits.spare = std::exchange(waits.call, nullptr);
  log::Publish(waits.spare->id, log::Wait::kBeingWritten);
}

[[gnu::flatten]] void WaitTable::Enter(ThreadState& thread) {
  ThreadWaits& waits = thread.waits;
  waits.held_back = !waits.pending.empty() && HoldBack(waits, thread.event);
  if (!waits.held_back) writer_.ring().Append(*thread.buffer, thread.event);
  Open(waits.call, std::exchange(waits.spare, nullptr), thread.event, thread.event.start_ns);
}

void WaitTable::Return(ThreadState& thread) {
  if (!thread.waits.pending.empty() || thread.event.status != kSuccess)
    return ReturnAmidPolls(thread);
  log::EventRing::Update(*thread.buffer, thread.event);
  CloseCall(thread.waits);
}

void WaitTable::EndLoop(ThreadWaits& waits) {
  if (waits.pending.empty()) return;
  Close(waits.loop);
  waits.calls = 0;
  waits.pending.clear();
  waits.answers.clear();
}

void WaitTable::EndThread(ThreadState& thread) {
  Close(thread.waits.call);
  Close(thread.waits.spare);
  EndLoop(thread.waits);
}

[[gnu::noinline]] bool WaitTable::HoldBack(ThreadWaits& waits, log::Event& event) {
  if (!FitsInLoop(event.op)) EndLoop(waits);
  const auto earlier = waits.answers.find(KeyOf(event));
  if (earlier == waits.answers.end()) return false;
  event.sequence = earlier->second.sequence;
  writer_.ring().NoteTime(event.start_ns);
  return true;
}

void WaitTable::OpenUnrecorded(log::Wait*& slot, log::Event call) {
  call.start_ns = Now(CLOCK_REALTIME);
  call.flags &= ~log::kReturned;
  Open(slot, nullptr, call, call.start_ns);
}

// A repeat reaches the ring only if its answer is news.
void WaitTable::Record(ThreadState& thread) {
  ThreadWaits& waits = thread.waits;
  log::Event& event = thread.event;
  if (!waits.held_back) return log::EventRing::Update(*thread.buffer, event);
  const auto earlier = waits.answers.find(KeyOf(event));
  if (earlier != waits.answers.end() && earlier->second.status == event.status) {
    ++std::atomic_ref(summary_.folded);
  } else {
    waits.answers.erase(KeyOf(event));
    writer_.ring().Append(*thread.buffer, event);
  }
}

// Changes when the event is recorded again, the stream gets more work, or some is proved finished.
uint64_t WaitTable::StampOf(const ThreadState& thread) {
  const std::span<const log::Stream> streams = writer_.streams();
  uint64_t stamp = thread.version;
  for (const auto& [id, ordinal] : thread.covered) {
    const log::Stream& stream = streams[id % streams.size()];
    stamp +=
        ordinal +
        (log::Acquire(stream.id) == id ? std::min(log::Acquire(stream.proved), ordinal) : ordinal);
  }
  return stamp;
}

// Whether the program was idle or suspended. A slow loop is known as one from its second pause on.
bool WaitTable::IsBreak(const log::Wait& loop, uint64_t pause_ns) const {
  const uint64_t set = log::Acquire(summary_.limit_ns);
  const uint64_t limit = set != 0 ? set : log::kDefaultHangNs;
  if (pause_ns > log::LongestPollingPause(limit)) return true;
  return loop.Watched() < limit && pause_ns > 4 * loop.longest_pause_ns + limit / 2;
}

void WaitTable::CountPoll(ThreadState& thread) {
  ThreadWaits& waits = thread.waits;
  const log::Event& event = thread.event;
  if (waits.pending.size() > kMostRemembered) EndLoop(waits);
  const uint64_t stamp = StampOf(thread);
  const auto [known, fresh] = waits.pending.try_emplace(TargetOf(event), stamp);
  const bool moved = std::exchange(known->second, stamp) != stamp || fresh;

  log::Wait* loop = waits.loop;
  const uint64_t now = event.end_ns;
  const uint64_t pause = loop != nullptr ? now - std::min(now, loop->polled_ns) : 0;
  const uint64_t longest = loop != nullptr ? std::max(loop->longest_pause_ns, pause) : 0;
  if (loop == nullptr || moved || IsBreak(*loop, pause)) {
    return Open(waits.loop, nullptr, event, now, 1, moved ? 0 : longest);
  }
  ++loop->polls;
  loop->polled_ns = now;
  loop->watched_at_poll_ns = log::Acquire(loop->watched_ns);
  loop->longest_pause_ns = longest;
  if (loop->call.site != event.site) loop->call = event;
}

[[gnu::noinline]] void WaitTable::ReturnAmidPolls(ThreadState& thread) {
  ThreadWaits& waits = thread.waits;
  const log::Event& event = thread.event;
  Record(thread);
  CloseCall(waits);
  const bool not_ready = event.status == kNotReady;
  if (IsQuery(event.op) && not_ready) {
    CountPoll(thread);
  } else if (IsQuery(event.op) && waits.pending.contains(TargetOf(event))) {
    EndLoop(waits);
  }
  if (!waits.pending.empty() && ++waits.calls >= kCallsBeforeFolding &&
      (not_ready || event.status == kSuccess) && waits.answers.size() < kMostRemembered) {
    waits.answers.try_emplace(KeyOf(event), ThreadWaits::Answer{event.status, event.sequence});
  }
}

bool WaitTable::Watch(uint64_t elapsed_ns, uint64_t now_ns) {
  const log::UnorderedAccess access;
  const uint64_t limit = summary_.limit_ns;
  bool hung = false;
  watched_.resize(used());
  for (size_t index = 0; index < watched_.size(); ++index) {
    log::Wait& slot = slots_[index];
    const uint64_t id = log::Acquire(slot.id);
    log::Wait wait = slot;
    log::Fence();
    if (std::exchange(watched_[index], id) != id || !wait.open() || log::Acquire(slot.id) != id)
      continue;
    // It fails if the slot has just gone to another wait.
    if (!std::atomic_ref(slot.watched_ns)
             .compare_exchange_strong(wait.watched_ns, wait.watched_ns + elapsed_ns))
      continue;
    wait.watched_ns += elapsed_ns;
    summary_.checked_ns = now_ns;
    hung = hung || (limit != 0 && wait.Watched() >= limit && wait.GoesOnAt(now_ns, limit));
  }
  return hung;
}

}  // namespace gpuguard::preload

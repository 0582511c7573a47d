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

bool WaitTable::Grow() {
  if (used_ == slots_.size()) {
    ++section_.dropped;
    return false;
  }
  free_.push_back(&slots_[used_++]);
  section_.used += sizeof(log::Wait);
  return true;
}

void WaitTable::Open(log::Wait*& slot, const log::Wait& wait) {
  if (!Claim(slot)) return;
  *slot = wait;
  log::Publish(slot->id, ++last_id_);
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
  EndLoop(thread.waits);
}

bool WaitTable::HoldBack(ThreadWaits& waits, log::Event& event) {
  if (!FitsInLoop(event.op)) EndLoop(waits);
  const auto earlier = waits.answers.find(KeyOf(event));
  if (earlier == waits.answers.end()) return false;
  event.sequence = earlier->second.sequence;
  writer_.header().last_ns = event.start_ns;
  return true;
}

void WaitTable::OpenUnrecorded(log::Wait*& slot, log::Event call) {
  call.start_ns = Now(CLOCK_REALTIME);
  call.flags &= ~log::kReturned;
  Open(slot, {.since_ns = call.start_ns, .call = call});
}

// A repeat reaches the ring only if its answer is news.
void WaitTable::Record(ThreadState& thread) {
  ThreadWaits& waits = thread.waits;
  log::Event& event = thread.event;
  if (!waits.held_back) return writer_.Update(event);
  const auto earlier = waits.answers.find(KeyOf(event));
  if (earlier != waits.answers.end() && earlier->second.status == event.status) {
    ++summary_.folded;
  } else {
    waits.answers.erase(KeyOf(event));
    writer_.Append(event);
  }
}

// Changes when the event is recorded again, the stream gets more work, or some is proved finished.
uint64_t WaitTable::StampOf(const ThreadState& thread) {
  const std::span<const log::Stream> streams = writer_.streams();
  uint64_t stamp = thread.version;
  for (const auto& [id, ordinal] : thread.covered) {
    const log::Stream& stream = streams[id % streams.size()];
    stamp += ordinal + (stream.id == id ? std::min(stream.proved, ordinal) : ordinal);
  }
  return stamp;
}

// Whether the program was idle or suspended. A slow loop is known as one from its second pause on.
bool WaitTable::IsBreak(const log::Wait& loop, uint64_t pause_ns) const {
  const uint64_t limit = summary_.limit_ns != 0 ? summary_.limit_ns : log::kDefaultHangNs;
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
    return Open(waits.loop, {.since_ns = now,
                             .polls = 1,
                             .polled_ns = now,
                             .longest_pause_ns = moved ? 0 : longest,
                             .call = event});
  }
  ++loop->polls;
  loop->polled_ns = now;
  loop->watched_at_poll_ns = loop->watched_ns;
  loop->longest_pause_ns = longest;
  if (loop->call.site != event.site) loop->call = event;
}

void WaitTable::ReturnAmidPolls(ThreadState& thread) {
  ThreadWaits& waits = thread.waits;
  const log::Event& event = thread.event;
  Record(thread);
  Close(waits.call);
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
  const uint64_t limit = summary_.limit_ns;
  bool hung = false;
  for (log::Wait& wait : slots_.first(used_)) {
    if (wait.id == 0 || wait.id > last_watched_id_) continue;
    wait.watched_ns += elapsed_ns;
    summary_.checked_ns = now_ns;
    hung = hung || (limit != 0 && wait.Watched() >= limit && wait.GoesOnAt(now_ns, limit));
  }
  last_watched_id_ = last_id_;
  return hung;
}

}  // namespace gpuguard::preload

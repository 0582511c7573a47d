#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "log/waits.h"
#include "log/writer.h"

namespace gpuguard::preload {

struct ThreadState;

// One thread's share of the table.
struct ThreadWaits {
  struct Answer {
    int status;
    uint64_t sequence;
  };

  bool counted = false;  // By the watchdog.
  log::Wait* call = nullptr;
  bool held_back = false;  // The call in progress is not in the ring.

  // The rest is of its polling loop, and empty outside one.
  log::Wait* loop = nullptr;
  uint64_t calls = 0;
  // For each event or stream that was not ready, a number that changes with the work behind it.
  std::map<std::pair<uint64_t, uint32_t>, uint64_t> pending;
  std::map<std::tuple<log::Ref, log::Site, uint64_t, uint32_t>, Answer> answers;
};

// Keeps in the log what each thread is waiting for, and keeps a polling loop's repeats out of the
// ring, which they would wipe in a fraction of a second. Not thread-safe.
class WaitTable {
 public:
  explicit WaitTable(log::Writer& writer);

  // These stand for Writer::Append and Writer::Update of the thread's event.
  void Enter(ThreadWaits& waits, log::Event& event) {
    waits.held_back = !waits.pending.empty() && HoldBack(waits, event);
    if (!waits.held_back) writer_.Append(event);
    if (!Claim(waits.call)) return;
    log::Wait& wait = *waits.call;
    wait.since_ns = event.start_ns;
    wait.watched_ns = wait.polls = wait.polled_ns = 0;
    wait.watched_at_poll_ns = wait.longest_pause_ns = 0;
    wait.call = event;
    log::Publish(wait.id, ++last_id_);
  }
  void Return(ThreadState& thread, ThreadWaits& waits, const log::Event& event) {
    if (!waits.pending.empty() || event.status != 0) return ReturnAmidPolls(thread);
    writer_.Update(event);
    Close(waits.call);
  }
  void EndThread(ThreadState& thread);

  // Around a vendor's call that is no event, but can block. `call` stands for it in a verdict.
  void OpenUnrecorded(log::Wait*& slot, log::Event call);
  void Close(log::Wait*& slot) {
    if (slot == nullptr) return;
    log::Publish(slot->id, 0);
    free_.push_back(std::exchange(slot, nullptr));
  }

  // Adds to the time of every wait that the previous call saw too. True if one is then a hang.
  bool Watch(uint64_t elapsed_ns, uint64_t now_ns);
  log::WaitSummary& summary() { return summary_; }

 private:
  // False if the table is full.
  bool Claim(log::Wait*& slot) {
    Close(slot);
    if (free_.empty() && !Grow()) return false;
    slot = free_.back();
    free_.pop_back();
    log::Fence();
    return true;
  }
  bool Grow();
  void Open(log::Wait*& slot, const log::Wait& wait);
  bool HoldBack(ThreadWaits& waits, log::Event& event);
  void ReturnAmidPolls(ThreadState& thread);
  void EndLoop(ThreadWaits& waits);
  uint64_t StampOf(const ThreadState& thread);
  bool IsBreak(const log::Wait& loop, uint64_t pause_ns) const;
  void CountPoll(ThreadState& thread);
  void Record(ThreadState& thread);

  log::Writer& writer_;
  log::Section& section_;
  log::WaitSummary& summary_;
  std::span<log::Wait> slots_;
  size_t used_ = 0;
  std::vector<log::Wait*> free_;
  uint64_t last_id_ = 0;
  uint64_t last_watched_id_ = 0;
};

}  // namespace gpuguard::preload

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
  log::Wait* spare = nullptr;  // Closed, but kept for its next call.
  bool held_back = false;      // The call in progress is not in the ring.

  // The rest is of its polling loop, and empty outside one.
  log::Wait* loop = nullptr;
  uint64_t calls = 0;
  // For each event or stream that was not ready, a number that changes with the work behind it.
  std::map<std::pair<uint64_t, uint32_t>, uint64_t> pending;
  std::map<std::tuple<log::Ref, log::Site, uint64_t, uint32_t>, Answer> answers;
};

// Keeps in the log what each thread is waiting for, and keeps a polling loop's repeats out of the
// ring, which they would wipe in a fraction of a second. Thread-safe,
// and no thread waits for another.
class WaitTable {
 public:
  explicit WaitTable(log::Writer& writer);

  // These put the thread's event in the ring. The caller holds its buffer's lock.
  void Enter(ThreadState& thread);
  void Return(ThreadState& thread);
  void EndThread(ThreadState& thread);

  // Around a vendor's call that is no event, but can block. `call` stands for it in a verdict.
  void OpenUnrecorded(log::Wait*& slot, log::Event call);
  static void Close(log::Wait*& slot) {
    if (slot != nullptr) log::Publish(std::exchange(slot, nullptr)->id, 0);
  }

  // Adds to the time of every wait that the previous call saw too. True if one is then a hang.
  // One caller at a time.
  bool Watch(uint64_t elapsed_ns, uint64_t now_ns);
  log::WaitSummary& summary() { return summary_; }

 private:
  // Null if the table is full.
  log::Wait* FindFree();
  size_t used() const {
    return (log::Acquire(section_.used) - sizeof summary_) / sizeof(log::Wait);
  }
  // The wait begins at `since_ns`, and is a loop if it has `polls`.
  void Open(log::Wait*& slot, log::Wait* spare, const log::Event& call, uint64_t since_ns,
            uint64_t polls = 0, uint64_t longest_pause_ns = 0);
  void CloseCall(ThreadWaits& waits);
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
  std::vector<uint64_t> watched_;  // The id that each slot had when it was last watched.
};

}  // namespace gpuguard::preload

#pragma once

#include <atomic>
#include <mutex>
#include <unordered_set>

#include "guard/session.h"

namespace gpuguard::guard {

// GPUGUARD_SYNC: makes each chosen launch the only unfinished work, for as long as it runs. Every
// wait is a poll with a deadline, so a kernel that needs its host to go on cannot deadlock it.
class SyncPolicy {
 public:
  explicit SyncPolicy(Session& session) : session_(session) {}

  void BeforeCall(const Call& call, ThreadState& thread);
  void AfterCall(const Call& call, ThreadState& thread);
  void EndTurn(ThreadState& thread);
  void AtExit();

  // Whether it waits for `thread.event`.
  bool Chooses(const ThreadState& thread) const;
  // For other policies. False if the stream did not drain in time, or cannot be asked.
  bool WaitFor(const Call& call, ThreadState& thread, uint32_t id);

 private:
  enum class Wait { kIdle, kBusy, kTimedOut, kCannotAsk };

  bool IsBusy(uint32_t id);
  void TakeTurn(ThreadState& thread);
  void LetTurnPass();
  void StopQueries(ThreadState& thread);
  Wait Poll(const Call& call, ThreadState& thread, uint32_t id, bool after_launch);
  Wait Drain(const Call& call, ThreadState& thread, uint32_t id, bool after_launch);
  void WaitForLaunch(const Call& call, ThreadState& thread);
  std::string Timeout() const;

  Session& session_;
  std::atomic<uint64_t> turn_ = 0;  // When the thread whose turn it is took it.
  std::atomic<bool> chose_any_ = false;
  // Under the session's lock.
  int queries_ = 0;
  int hazards_ = 0;
  std::unordered_set<Address> exempt_graphs_;
};

}  // namespace gpuguard::guard

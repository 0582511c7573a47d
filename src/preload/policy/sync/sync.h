#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <unordered_set>

#include "preload/record/session.h"
#include "preload/record/stream_waiter.h"

namespace gpuguard::preload {

// GPUGUARD_SYNC: makes each chosen launch the only unfinished work, for as long as it runs. Every
// wait is a poll with a deadline, so a kernel that needs its host to go on cannot deadlock it.
class SyncPolicy final : public StreamWaiter {
 public:
  explicit SyncPolicy(Session& session) : session_(session) {}

  // After these, a stream that another thread is about to query may be capturing, or gone.
  // BeforeCall must see them even while sync mode is off, since it may come on during the call.
  static constexpr bool EndangersQueries(Op op) {
    using enum Op;
    return op == kCaptureBegin || op == kEventWait || op == kStreamDestroy || op == kContextEnd ||
           op == kContextRelease;
  }

  void BeforeCall(const Call& call, ThreadState& thread);
  void AfterCall(const Call& call, ThreadState& thread);
  void EndTurn(ThreadState& thread);
  void AtExit(const Selector& selector);

  bool Chooses(const ThreadState& thread) const override;
  bool WaitFor(const Call& call, ThreadState& thread, uint32_t id) override;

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
  // Each side raises its own count before it reads the other's.
  std::atomic<int> queries_ = 0;
  std::atomic<int> hazards_ = 0;
  // Under the session's lock.
  std::unordered_set<Address> exempt_graphs_;
  std::map<uint32_t, std::string> last_collectives_;  // Of the streams whose newest work is one.
  std::unordered_set<std::string> exempt_collectives_;
};

}  // namespace gpuguard::preload

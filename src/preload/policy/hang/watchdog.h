#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>

#include "preload/record/session.h"

namespace gpuguard::preload {

// GPUGUARD_HANG: a thread that times the waits in the log, and prints a verdict on one that lasts
// too long. It makes no GPU call, since the driver may be stuck too. Thread-safe.
class Watchdog {
 public:
  // The thread calls `each_round`, which can so act while all of the host's threads are stuck.
  Watchdog(Session& session, std::function<void()> each_round);

  // Starts the thread or changes its limit; 0 ends it. A wait is timed from when it is first seen.
  void SetLimit(uint64_t limit_ns);

  // Of the host's threads that make GPU calls. Ours runs only while there is one, or it would keep
  // alive a process whose last thread had called pthread_exit.
  void AddThread(ThreadState& thread);
  void RemoveThread(ThreadState& thread);
  // Withdraws the verdict on a wait that has ended since the thread last looked.
  void Settle();

 private:
  void StartIfNeeded();
  // 0 once the thread is to end, which it then must.
  uint64_t NextPause();
  void Run();
  bool Watch(uint64_t elapsed_ns);
  void Report();
  void Withdraw();

  Session& session_;
  const std::function<void()> each_round_;
  std::atomic<bool> reported_ = false;  // And the hang has not ended.
  // Under the session's lock.
  int threads_ = 0;
  bool running_ = false;
};

}  // namespace gpuguard::preload

#pragma once

#include <atomic>
#include <optional>

#include "preload/record/session.h"

namespace gpuguard::preload {

// PyTorch's OutOfMemoryError. Programs provoke it on purpose, so it is in the log at once, but gets
// a verdict on stderr only if the process dies of it. All that it gets over share one line.
class TensorFailures {
 public:
  explicit TensorFailures(Session& session) : session_(session) {}

  // `thread.event` has the tensor's size, GPU and site. Returns true for the process's first.
  bool Add(ThreadState& thread);
  // Whether the next launch should call GoesOn. It needs no lock.
  bool AwaitsLaunch() const { return state_.load(std::memory_order_relaxed) == State::kUntold; }
  void GoesOn(ThreadState& thread);
  void AtExit(ThreadState& thread, int status);

 private:
  enum class State : uint8_t { kNone, kUntold, kTold };

  log::Oom Newest();

  Session& session_;
  std::atomic<State> state_ = State::kNone;
  // Under the session's lock.
  log::Oom newest_;
  uint64_t launches_then_ = 0;
};

}  // namespace gpuguard::preload

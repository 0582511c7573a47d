#pragma once

#include <sys/types.h>

#include <atomic>

namespace gpuguard {

// The process whose memory this is. In a child of vfork, that is the parent.
pid_t MemoryOwner() noexcept;
// Whether this memory is a copy, made by any kind of fork.
bool IsForkedChild() noexcept;

// While one of these lives, a fork on another thread waits, so that its child inherits no lock that
// we hold and nothing that we have half changed. Neither side waits for long: the host's own fork
// handlers may be waiting for this thread.
class ForkDelay {
 public:
  ForkDelay() noexcept;
  ~ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;

 private:
  std::atomic<int>* count_ = nullptr;  // Null inside another.
};

}  // namespace gpuguard

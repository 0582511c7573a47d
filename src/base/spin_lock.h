#pragma once

#include <atomic>

namespace gpuguard {

// For sections of some tens of nanoseconds, where a mutex would cost as much again. Nobody is woken
// when it is released: a waiter spins for a moment, and then looks between naps.
class SpinLock {
 public:
  void lock() noexcept {
    if (!try_lock()) [[unlikely]] {
      Await();
    }
  }
  bool try_lock() noexcept { return !held_.exchange(true, std::memory_order_acquire); }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  void Await() noexcept;

  std::atomic<bool> held_ = false;
};

}  // namespace gpuguard

#pragma once

#include <cstdint>
#include <ctime>

namespace gpuguard {

inline uint64_t Nanoseconds(const timespec& time) {
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

inline uint64_t Now(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return Nanoseconds(time);
}

// The processor's counter.
inline uint64_t Ticks() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  uint64_t ticks = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#endif
}

// CLOCK_REALTIME for one thread, at a fraction of the cost. For up to a millisecond after asking
// the kernel it goes by the processor's counter, if that has twice in a row run at the same rate.
class QuickClock {
 public:
  uint64_t Now() {
    const uint64_t elapsed = Ticks() - ticks_;
    if (elapsed >= good_for_) [[unlikely]] {
      return Ask();
    }
    return ns_ + (elapsed * rate_ >> kRateBits);
  }
  // At most a millisecond before the last Now, and free.
  uint64_t Lately() const { return ns_; }

 private:
  static constexpr int kRateBits = 32;

  uint64_t Ask();

  uint64_t ticks_ = 0;
  uint64_t ns_ = 0;
  uint64_t rate_ = 0;      // Nanoseconds a tick.
  uint64_t good_for_ = 0;  // In ticks.
};

// Paces a polling loop: quick at first, then ever more politely.
class Deadline {
 public:
  explicit Deadline(uint64_t nanoseconds) : start_(Now(CLOCK_MONOTONIC)), limit_(nanoseconds) {}

  // False, without a pause, once the time is up.
  bool Pause() const;

 private:
  uint64_t start_;
  uint64_t limit_;
};

}  // namespace gpuguard

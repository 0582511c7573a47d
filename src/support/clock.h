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

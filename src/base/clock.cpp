#include "base/clock.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace gpuguard {

uint64_t QuickClock::Ask() {
  constexpr uint64_t kStretchNs = 1'000'000;
  const uint64_t ns = gpuguard::Now(CLOCK_REALTIME);
  const uint64_t ticks = Ticks();
  good_for_ = 0;
  // A shorter stretch would give a poor rate.
  if (ns - ns_ < kStretchNs / 2 || ticks == ticks_) return ns;
  const auto rate = static_cast<uint64_t>((__uint128_t{ns - ns_} << kRateBits) / (ticks - ticks_));
  // They differ after a step of the clock, a suspension, or a preemption between the two readings.
  if (std::max(rate, rate_) - std::min(rate, rate_) < rate / 4096) {
    good_for_ = (kStretchNs << kRateBits) / rate;
  }
  ticks_ = ticks;
  rate_ = rate;
  return ns_ = ns;
}

bool Deadline::Pause() const {
  const uint64_t waited = Now(CLOCK_MONOTONIC) - start_;
  if (waited >= limit_) return false;
  if (waited < 200'000) {
    sched_yield();
  } else {
    const timespec pause{0, static_cast<long>(std::min<uint64_t>(waited / 16, 2'000'000))};
    const int saved_errno = errno;
    // Not nanosleep(), at which a thread can be cancelled.
    syscall(SYS_nanosleep, &pause, nullptr);
    errno = saved_errno;
  }
  return true;
}

}  // namespace gpuguard

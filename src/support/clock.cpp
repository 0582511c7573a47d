#include "support/clock.h"

#include <sched.h>

#include <algorithm>

namespace gpuguard {

bool Deadline::Pause() const {
  const uint64_t waited = Now(CLOCK_MONOTONIC) - start_;
  if (waited >= limit_) return false;
  if (waited < 200'000) {
    sched_yield();
  } else {
    const timespec pause{0, static_cast<long>(std::min<uint64_t>(waited / 16, 2'000'000))};
    nanosleep(&pause, nullptr);
  }
  return true;
}

}  // namespace gpuguard

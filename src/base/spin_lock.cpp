#include "base/spin_lock.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

namespace gpuguard {
namespace {

void Relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

// Looking seldom leaves the data in the holder's cache for several calls in a row.
void SpinLock::Await() noexcept {
  const auto take = [this] { return !held_.load(std::memory_order_relaxed) && try_lock(); };
  for (int pauses = 16; pauses <= 256; pauses *= 2) {
    for (int i = 0; i < pauses; ++i) Relax();
    if (take()) return;
  }
  const int saved_errno = errno;
  // Not nanosleep(), at which a thread can be cancelled.
  for (timespec nap{0, 1'000}; !take(); nap.tv_nsec = std::min(2 * nap.tv_nsec, 1'000'000L)) {
    syscall(SYS_nanosleep, &nap, nullptr);
  }
  errno = saved_errno;
}

}  // namespace gpuguard

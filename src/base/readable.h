#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

namespace gpuguard {

inline constexpr uintptr_t kSmallestPageSize = 4096;

// The kernel copies the signal set in before it looks at the operation, which here is invalid.
inline bool IsPageReadable(uintptr_t address) noexcept {
  const uintptr_t page = address & -kSmallestPageSize;
  const int saved_errno = errno;
  const bool readable = page != 0 &&
                        syscall(SYS_rt_sigprocmask, -1, page, nullptr, sizeof(uint64_t)) != 0 &&
                        errno == EINVAL;
  errno = saved_errno;
  return readable;
}

}  // namespace gpuguard

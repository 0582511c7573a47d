#pragma once

#include <sys/syscall.h>
#include <sys/uio.h>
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

// For memory that may be unmapped at any moment. It sets errno.
inline bool CopyIfReadable(void* to, uintptr_t from, size_t size) noexcept {
  const iovec local{to, size};
  const iovec remote{reinterpret_cast<void*>(from), size};
  return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
}

}  // namespace gpuguard

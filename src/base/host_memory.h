#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <optional>

namespace gpuguard {

// Nothing if the page is not mapped; otherwise whether it is in the host's RAM.
inline std::optional<bool> Residence(uintptr_t address) {
  unsigned char state = 0;
  const uintptr_t page = address - address % static_cast<uintptr_t>(getpagesize());
  if (mincore(reinterpret_cast<void*>(page), 1, &state) != 0) return std::nullopt;
  return (state & 1) != 0;
}

}  // namespace gpuguard

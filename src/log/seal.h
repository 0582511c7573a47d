#pragma once

#include "base/checksum.h"
#include "log/reader.h"

// The checksums that the writer keeps and a reader verifies.
namespace gpuguard::log {

inline Seal SealOf(uint64_t size, const Checksum& sum) {
  const uint64_t value = sum.value();
  return {static_cast<uint32_t>(size), static_cast<uint32_t>(value ^ value >> 32) | 1};
}

// The fault and its evidence, none of which changes once it is frozen.
Seal SealOfFault(const Snapshot& log);
// Leaves out their counts, which go on rising.
Seal SealOfChecks(std::span<const Violation> violations);

}  // namespace gpuguard::log

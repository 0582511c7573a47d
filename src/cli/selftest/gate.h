#pragma once

#include <cstdint>

#include "cli/selftest/gpu.h"

namespace gpuguard::selftest {

// Holds a stream up with a kernel that runs until the host lets it go, so that no check rests on
// which of the two is faster.
class Gate {
 public:
  explicit Gate(const Gpu& gpu);

  // Returns once the kernel is running. An earlier one must have ended.
  void Hold(Address stream) const;
  void Open() const;
  bool HasEnded() const;

 private:
  const Gpu& gpu_;
  Gpu::Pinned flags_;
};

}  // namespace gpuguard::selftest

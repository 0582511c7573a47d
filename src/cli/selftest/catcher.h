#pragma once

#include <cstddef>
#include <cstdint>

// A program's try block, as a library of its own on the system's C++ runtime. In the wheel the
// command has a static one, which gpuguard cannot throw through.
namespace gpuguard::selftest {

struct Allocation {
  uint64_t block;
  size_t bytes;
  int status = 0;           // If the call returned.
  size_t thrown_bytes = 0;  // If it threw gpuguard::OutOfMemory.
};

extern "C" void gpuguard_selftest_allocate(int (*allocate)(uint64_t*, size_t), Allocation* request);

}  // namespace gpuguard::selftest

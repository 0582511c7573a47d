// The kernels and variables that nvcc's start-up code registers. They reach the driver on first
// use.
#pragma once

#include "tests/sim/runtime/instance.h"

namespace gpuguard::sim {

// `entry` is the address of a kernel's host stub, or a cudaKernel_t.
int FindFunction(const void* entry, CUfunction* function);
// Null for a kernel that this runtime did not load.
const void* FindStub(CUkernel kernel);
// The device address of `size` bytes, `offset` into a variable.
int FindSymbol(const void* symbol, size_t offset, size_t size, void** address);

}  // namespace gpuguard::sim

// The kernels that the HIP runtime builds for itself, to copy and fill memory and for stream
// operations. They are done natively, and --fault does not match them.
#pragma once

#include <atomic>
#include <cstddef>
#include <string_view>

#include "tests/sim/hsa/executables.h"

namespace gpuguard::sim::hsa {

bool IsRuntimeKernel(std::string_view name);

// False after a memory fault.
bool RunRuntimeKernel(const LoadedKernel& kernel, int device, const std::byte* arguments,
                      const std::atomic<bool>& stop);

}  // namespace gpuguard::sim::hsa

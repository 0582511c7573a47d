// Stream memory operations: writing a value, and waiting for one.
#pragma once

#include <span>

#include "tests/sim/driver/operation.h"

namespace gpuguard::sim {

Operation ValueOperation(std::span<const CUstreamBatchMemOpParams> steps, int device);

}  // namespace gpuguard::sim

#pragma once

#include "tests/sim/driver/transfer.h"

namespace gpuguard::sim {

Region ArrayRegion(CUarray handle);

}  // namespace gpuguard::sim

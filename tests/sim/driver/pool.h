// Stream-ordered allocation. A pool keeps nothing in reserve, so it never needs trimming.
#pragma once

#include "tests/sim/driver/stream.h"

namespace gpuguard::sim {

// A null `pool` means the current one of the stream's device.
uintptr_t AllocateInOrder(Stream& stream, CUmemoryPool pool, size_t size);
void FreeInOrder(Stream& stream, uintptr_t base);
// For nodes that are added by hand. The first allocates at once.
Operation AllocOperation(int device, size_t size);
Operation FreeOperation(uintptr_t base);
// False if the block did not come from a pool.
bool LeavePool(uintptr_t base);

}  // namespace gpuguard::sim

#pragma once

#include "hooks/abi.h"

// The bytes of an array's elements, without the padding that only the driver knows of. 0 for an
// array that has no memory of its own, and for a compressed or planar format of the driver's.
namespace gpuguard::hooks {

uint64_t ArrayBytes(const Channels* channels, Extent extent, unsigned flags, unsigned levels = 1);
uint64_t ArrayBytes(const ArrayShape* shape);
uint64_t ArrayBytes(const Array3DShape* shape, unsigned levels = 1);

}  // namespace gpuguard::hooks

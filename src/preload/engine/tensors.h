#pragma once

#include "model/tensor_ledger.h"
#include "preload/stacks/walk.h"

// What the hooks tell of PyTorch's allocator. These start no log, and keep errno.
namespace gpuguard::preload {

void OnTensor(const TensorChange& change, const stacks::Origin& origin) noexcept;
// PyTorch is about to raise OutOfMemoryError for a tensor of that size.
void OnTensorRefused(uint64_t bytes, int16_t device, const stacks::Origin& origin) noexcept;

}  // namespace gpuguard::preload

// Copies and sets. They block only where "API synchronization behavior" promises that they do.
#pragma once

#include "tests/sim/driver/stream.h"

namespace gpuguard::sim {

enum class Mode { kSync, kAsync };

struct Region {
  uintptr_t address = 0;
  bool needs_gpu = false;  // The caller said that it is device memory.
  size_t pitch = 0;
  size_t slice = 0;  // Bytes from one plane to the next.
};

inline Region OnDevice(CUdeviceptr address) { return {address, true}; }
inline Region Anywhere(CUdeviceptr address) { return {address, false}; }
inline Region Anywhere(const void* address) {
  return {reinterpret_cast<uintptr_t>(address), false};
}

struct Copy {
  Region to;
  Region from;
  size_t width = 0;  // In bytes.
  size_t height = 1;
  size_t depth = 1;
};

Copy CopyOf(const CUDA_MEMCPY2D& copy);
Copy CopyOf(const CUDA_MEMCPY3D& copy);

void SubmitCopy(CUstream handle, Mode mode, Copy copy);
void SubmitSet(CUstream handle, Mode mode, const CUDA_MEMSET_NODE_PARAMS& set);
// `buffer` lives as long as the operation.
Operation CopyOperation(const Copy& copy, std::shared_ptr<char[]> buffer = nullptr);
Operation CopyOperation(const CUDA_MEMCPY3D& copy);
Operation SetOperation(const CUDA_MEMSET_NODE_PARAMS& set);

}  // namespace gpuguard::sim

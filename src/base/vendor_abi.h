#pragma once

#include <cstddef>
#include <cstdint>

// The stand-ins for the vendors' types that the hooks and the self-test both use. The rest, and the
// rules for them, are in hooks/abi.h.
namespace gpuguard {

using Address = uintptr_t;

struct Dim3 {
  uint32_t x, y, z;
};

// CUDA_KERNEL_NODE_PARAMS_v2 and _v3.
struct DriverKernelNode2 {
  Address function;
  Dim3 grid, block;
  uint32_t shared;
  Address arguments, extra, kernel, context;
};

// cudaGraphExecUpdateResultInfo and CUgraphExecUpdateResultInfo.
struct UpdateResult {
  int result;
  Address node, from_node;
};

// CUDA_MEMSET_NODE_PARAMS.
struct DriverSetNode {
  Address to;
  size_t pitch;
  uint32_t value, element_size;
  size_t width, height;
};

inline constexpr int kDeviceToHost = 2;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr int kCaptureModeRelaxed = 2;
inline constexpr unsigned kPinPortable = 1;
inline constexpr unsigned kPinMapped = 2;

}  // namespace gpuguard

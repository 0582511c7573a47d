// The part of cuBLAS that the simulator has. Its headers come only with a very large package, so
// the few types are declared here.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "tests/sim/foreign_kernel.h"

#define SIM_EXPORT extern "C" __attribute__((visibility("default")))

namespace gpuguard::sim {

// The values of cublasStatus_t.
enum class BlasStatus {
  kSuccess = 0,
  kNotInitialized = 1,
  kAllocFailed = 3,
  kInvalidValue = 7,
  kExecutionFailed = 13
};

// One block for each tile of a `rows` by `columns` result. It computes nothing.
inline BlasStatus Multiply(const ForeignKernel& kernel, cudaStream_t stream, int64_t rows,
                           int64_t columns) {
  constexpr int kTile = 128;
  if (rows < 0 || columns < 0) return BlasStatus::kInvalidValue;
  if (rows == 0 || columns == 0) return BlasStatus::kSuccess;
  const dim3 grid((rows + kTile - 1) / kTile, (columns + kTile - 1) / kTile);
  return kernel.Launch(stream, grid, 256) == cudaSuccess ? BlasStatus::kSuccess
                                                         : BlasStatus::kExecutionFailed;
}

}  // namespace gpuguard::sim

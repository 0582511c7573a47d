#include "tests/sim/blas/blas.h"

#include <atomic>

namespace gpuguard::sim {
namespace {

constexpr size_t kWorkspaceBytes = 8 << 20;

const ForeignKernel kSgemm("sim_sgemm_128x128");
const ForeignKernel kDgemm("sim_dgemm_128x128");
const ForeignKernel kMixedGemm("sim_gemm_ex_128x128");
const ForeignKernel kGemv("sim_gemv");

}  // namespace

struct BlasHandle {
  void* workspace = nullptr;
  cudaStream_t stream = nullptr;
  int math_mode = 0;
  int pointer_mode = 0;
};

namespace {

template <class Body>
BlasStatus With(BlasHandle* handle, const Body& body) {
  if (handle == nullptr) return BlasStatus::kNotInitialized;
  body();
  return BlasStatus::kSuccess;
}

BlasStatus Run(const ForeignKernel& kernel, const BlasHandle* handle, int rows, int columns) {
  if (handle == nullptr) return BlasStatus::kNotInitialized;
  return Multiply(kernel, handle->stream, rows, columns);
}

}  // namespace

// The first call waits for the device, so an earlier kernel's fault can first show there.
SIM_EXPORT BlasStatus cublasCreate_v2(BlasHandle** handle) {
  if (handle == nullptr) return BlasStatus::kInvalidValue;
  void* workspace = nullptr;
  static std::atomic<bool> started = false;
  if (!started && cudaDeviceSynchronize() != cudaSuccess) return BlasStatus::kNotInitialized;
  started = true;
  if (cudaMalloc(&workspace, kWorkspaceBytes) != cudaSuccess) return BlasStatus::kAllocFailed;
  *handle = new BlasHandle{workspace};
  return BlasStatus::kSuccess;
}

SIM_EXPORT BlasStatus cublasDestroy_v2(BlasHandle* handle) {
  return With(handle, [&] {
    cudaFree(handle->workspace);
    delete handle;
  });
}

SIM_EXPORT BlasStatus cublasSetStream_v2(BlasHandle* handle, cudaStream_t stream) {
  return With(handle, [&] { handle->stream = stream; });
}

// The kernels need no workspace.
SIM_EXPORT BlasStatus cublasSetWorkspace_v2(BlasHandle* handle, void*, size_t) {
  return With(handle, [] {});
}

SIM_EXPORT BlasStatus cublasSetMathMode(BlasHandle* handle, int mode) {
  return With(handle, [&] { handle->math_mode = mode; });
}

SIM_EXPORT BlasStatus cublasGetMathMode(BlasHandle* handle, int* mode) {
  return With(handle, [&] { *mode = handle->math_mode; });
}

SIM_EXPORT BlasStatus cublasSetPointerMode_v2(BlasHandle* handle, int mode) {
  return With(handle, [&] { handle->pointer_mode = mode; });
}

SIM_EXPORT BlasStatus cublasGetPointerMode_v2(BlasHandle* handle, int* mode) {
  return With(handle, [&] { *mode = handle->pointer_mode; });
}

// The operands follow the sizes, and are never read, so these signatures stop short of them.

SIM_EXPORT BlasStatus cublasSgemm_v2(BlasHandle* handle, int, int, int rows, int columns) {
  return Run(kSgemm, handle, rows, columns);
}

SIM_EXPORT BlasStatus cublasDgemm_v2(BlasHandle* handle, int, int, int rows, int columns) {
  return Run(kDgemm, handle, rows, columns);
}

SIM_EXPORT BlasStatus cublasGemmEx(BlasHandle* handle, int, int, int rows, int columns) {
  return Run(kMixedGemm, handle, rows, columns);
}

SIM_EXPORT BlasStatus cublasSgemmStridedBatched(BlasHandle* handle, int, int, int rows,
                                                int columns) {
  return Run(kSgemm, handle, rows, columns);
}

SIM_EXPORT BlasStatus cublasGemmStridedBatchedEx(BlasHandle* handle, int, int, int rows,
                                                 int columns) {
  return Run(kMixedGemm, handle, rows, columns);
}

SIM_EXPORT BlasStatus cublasSgemv_v2(BlasHandle* handle, int, int rows) {
  return Run(kGemv, handle, rows, 1);
}

}  // namespace gpuguard::sim

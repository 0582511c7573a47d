// cuBLASLt. Attributes choose among kernels, and there is only one, so none is kept.
#include "tests/sim/blas/blas.h"

namespace gpuguard::sim {

struct LtDescriptor {
  int64_t rows = 0;
  int64_t columns = 0;
};

// The layout of cublasLtMatmulHeuristicResult_t.
struct LtChoice {
  uint64_t algorithm[8];
  size_t workspace_bytes;
  BlasStatus state;
  float waves;
  int reserved[4];
};

namespace {

const ForeignKernel kMatmul("sim_lt_gemm_128x128");

BlasStatus Create(LtDescriptor** descriptor, LtDescriptor value = {}) {
  if (descriptor == nullptr) return BlasStatus::kInvalidValue;
  *descriptor = new LtDescriptor(value);
  return BlasStatus::kSuccess;
}

}  // namespace

#define SIM_DESCRIPTOR(name)                                                                 \
  SIM_EXPORT BlasStatus name##Destroy(LtDescriptor* descriptor) {                            \
    delete descriptor;                                                                       \
    return BlasStatus::kSuccess;                                                             \
  }                                                                                          \
  SIM_EXPORT BlasStatus name##SetAttribute(LtDescriptor* descriptor, int, const void* value, \
                                           size_t) {                                         \
    return descriptor != nullptr && value != nullptr ? BlasStatus::kSuccess                  \
                                                     : BlasStatus::kInvalidValue;            \
  }

SIM_DESCRIPTOR(cublasLtMatmulDesc)
SIM_DESCRIPTOR(cublasLtMatmulPreference)
SIM_DESCRIPTOR(cublasLtMatrixLayout)

SIM_EXPORT BlasStatus cublasLtMatmulDescCreate(LtDescriptor** descriptor, int, int) {
  return Create(descriptor);
}

SIM_EXPORT BlasStatus cublasLtMatmulPreferenceCreate(LtDescriptor** descriptor) {
  return Create(descriptor);
}

SIM_EXPORT BlasStatus cublasLtMatrixLayoutCreate(LtDescriptor** layout, int, int64_t rows,
                                                 int64_t columns, int64_t) {
  return Create(layout, {rows, columns});
}

SIM_EXPORT BlasStatus cublasLtMatmulAlgoGetHeuristic(void*, LtDescriptor*, LtDescriptor*,
                                                     LtDescriptor*, LtDescriptor*, LtDescriptor*,
                                                     LtDescriptor*, int wanted, LtChoice* choices,
                                                     int* found) {
  if (wanted < 1 || choices == nullptr || found == nullptr) return BlasStatus::kInvalidValue;
  choices[0] = {};
  *found = 1;
  return BlasStatus::kSuccess;
}

SIM_EXPORT BlasStatus cublasLtMatmul(void*, LtDescriptor*, const void*, const void*, LtDescriptor*,
                                     const void*, LtDescriptor*, const void*, const void*,
                                     LtDescriptor*, void*, LtDescriptor* result, const void*, void*,
                                     size_t, cudaStream_t stream) {
  if (result == nullptr) return BlasStatus::kInvalidValue;
  return Multiply(kMatmul, stream, result->rows, result->columns);
}

}  // namespace gpuguard::sim

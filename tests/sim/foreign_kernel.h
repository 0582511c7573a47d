// Registers a kernel with the runtime as nvcc's start-up code would, for code that nvcc did not
// compile. Pass entry() to cudaLaunchKernel and its kin.
#pragma once

#include <cuda_runtime_api.h>

extern "C" {
void** __cudaRegisterFatBinary(void* image);
void __cudaRegisterFatBinaryEnd(void** binary);
void __cudaUnregisterFatBinary(void** binary);
void __cudaRegisterFunction(void** binary, const char* stub, char* device_name, const char* name,
                            int thread_limit, uint3*, uint3*, dim3*, dim3*, int*);
}

namespace gpuguard::sim {

class ForeignKernel {
 public:
  // `name` must outlive this object.
  explicit ForeignKernel(const char* name) : binary_(__cudaRegisterFatBinary(&image_)) {
    __cudaRegisterFunction(binary_, &stub_, const_cast<char*>(name), name, -1, nullptr, nullptr,
                           nullptr, nullptr, nullptr);
    __cudaRegisterFatBinaryEnd(binary_);
  }
  ~ForeignKernel() { __cudaUnregisterFatBinary(binary_); }
  ForeignKernel(const ForeignKernel&) = delete;
  ForeignKernel& operator=(const ForeignKernel&) = delete;

  const void* entry() const { return &stub_; }

  cudaError_t Launch(cudaStream_t stream = nullptr, dim3 grid = 1, dim3 block = 32) const {
    return cudaLaunchKernel(entry(), grid, block, nullptr, 0, stream);
  }

 private:
  void* image_[3] = {};  // The size of nvcc's wrapper around a fat binary.
  char stub_ = 0;
  void** binary_;
};

}  // namespace gpuguard::sim

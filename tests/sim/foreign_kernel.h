// Registers a kernel with the runtime as nvcc's start-up code would, for code that nvcc did not
// compile. Pass entry() to cudaLaunchKernel and its kin.
#pragma once

#include <cuda_runtime_api.h>

#include <string>

extern "C" {
void** __cudaRegisterFatBinary(void* image);
void __cudaRegisterFatBinaryEnd(void** binary);
void __cudaUnregisterFatBinary(void** binary);
void __cudaRegisterFunction(void** binary, const char* stub, char* device_name, const char* name,
                            int thread_limit, uint3*, uint3*, dim3*, dim3*, int*);
}

namespace gpuguard::sim {

template <class Type>
constexpr size_t kSizeOf = sizeof(Type);  // NOLINT(bugprone-sizeof-expression): pointers are meant.

// A kernel's layout, in PTX: ForeignKernel("_Z4fillPfi", Parameters<float*, int>()).
template <class... Types>
std::string Parameters() {
  std::string list;
  ((list += (list.empty() ? ".param .align " : ", .param .align ") +
            std::to_string(alignof(Types)) + " .b8 p[" + std::to_string(kSizeOf<Types>) + "]"),
   ...);
  return list;
}

class ForeignKernel {
 public:
  // `name` must outlive this object. `parameters` is as Parameters gives it.
  explicit ForeignKernel(const char* name, const std::string& parameters = "")
      : image_(std::string(".entry ") + name + "(" + parameters + ") { ret; }"),
        binary_(__cudaRegisterFatBinary(image_.data())) {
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

  // The types must be the layout's.
  template <class... Types>
  cudaError_t LaunchWith(cudaStream_t stream, Types... values) const {
    void* arguments[] = {&values...};
    return cudaLaunchKernel(entry(), 1, 32, arguments, 0, stream);
  }

 private:
  std::string image_;
  char stub_ = 0;
  void** binary_;
};

}  // namespace gpuguard::sim

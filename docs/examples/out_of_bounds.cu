// Three kernels run back to back, and the second writes far out of bounds. CUDA reports that only
// at the copy that follows them.
#include <cuda_runtime.h>

#include <cstdio>

constexpr int kCount = 1024;

__global__ void fill(float* values) { values[blockIdx.x * blockDim.x + threadIdx.x] = 1; }

template <class T>
__global__ void scatter(const T* from, T* to, size_t stride) {
  const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  to[i * stride] = from[i];
}

__global__ void scale(float* values) { values[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }

void Step(float* input, float* output) {
  fill<<<kCount / 128, 128>>>(input);
  scatter<<<kCount / 128, 128>>>(input, output, size_t{1} << 28);
  scale<<<kCount / 128, 128>>>(output);
}

int main() {
  float* input = nullptr;
  float* output = nullptr;
  cudaMalloc(&input, kCount * sizeof(float));
  cudaMalloc(&output, kCount * sizeof(float));
  Step(input, output);

  float first = 0;
  const cudaError_t status = cudaMemcpy(&first, output, sizeof first, cudaMemcpyDeviceToHost);
  std::printf("The program itself learns only this: cudaMemcpy gave %s\n",
              cudaGetErrorName(status));
  return status == cudaSuccess ? 0 : 1;
}

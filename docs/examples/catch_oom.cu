// Falls back to a smaller workspace when the large one does not fit. It checks no allocation: under
// gpuguard a failed one is an exception, and the GPU stays usable.
#include <cuda_runtime.h>
#include <gpuguard/gpuguard.h>

#include <cstdio>

__global__ void fill(float* values, float value) { values[threadIdx.x] = value; }

float* Allocate(size_t bytes) {
  float* block = nullptr;
  cudaMalloc(&block, bytes);
  return block;
}

int main() {
  float* weights = Allocate(size_t{64} << 20);
  float* workspace = nullptr;
  try {
    workspace = Allocate(size_t{4} << 40);
  } catch (const gpuguard::OutOfMemory& error) {
    std::printf("Caught: %s\n", error.what());
    workspace = Allocate(size_t{1} << 20);
  }

  float first = 0;
  fill<<<1, 32>>>(workspace, 42);
  const cudaError_t status = cudaMemcpy(&first, workspace, sizeof first, cudaMemcpyDeviceToHost);
  std::printf("Carried on with a smaller workspace: %g, %s\n", first, cudaGetErrorName(status));
  cudaFree(workspace);
  cudaFree(weights);
  return status == cudaSuccess ? 0 : 1;
}

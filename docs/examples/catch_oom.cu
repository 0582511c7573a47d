// Falls back to a smaller workspace when the large one does not fit. It checks no allocation: under
// gpuguard a failed one is an exception, and the GPU stays usable.
#include <cuda_runtime.h>
#include <gpuguard/gpuguard.h>
#include <unistd.h>

#include <cstdio>

__global__ void fill(float* values, float value) { values[threadIdx.x] = value; }

float* Allocate(size_t bytes) {
  float* block = nullptr;
  cudaMalloc(&block, bytes);
  return block;
}

// Somewhat more than the GPU has. One that shares the host's memory (or borrows it, under WSL)
// might grant that and stall the machine. There, make this fail with GPUGUARD_FAIL_ALLOC=over:128M.
size_t LargeWorkspace() {
  cudaDeviceProp gpu{};
  const bool is_card = cudaGetDeviceProperties(&gpu, 0) == cudaSuccess && gpu.integrated == 0 &&
                       gpu.pageableMemoryAccessUsesHostPageTables == 0 &&
                       access("/dev/dxg", F_OK) != 0;
  return is_card ? gpu.totalGlobalMem + gpu.totalGlobalMem / 16 : size_t{256} << 20;
}

int main() {
  float* weights = Allocate(size_t{64} << 20);
  float* workspace = nullptr;
  const char* which = "the large";
  try {
    workspace = Allocate(LargeWorkspace());
  } catch (const gpuguard::OutOfMemory& error) {
    std::printf("Caught: %s\n", error.what());
    workspace = Allocate(size_t{1} << 20);
    which = "a smaller";
  }

  float first = 0;
  fill<<<1, 32>>>(workspace, 42);
  const cudaError_t status = cudaMemcpy(&first, workspace, sizeof first, cudaMemcpyDeviceToHost);
  std::printf("Carried on with %s workspace: %g, %s\n", which, first, cudaGetErrorName(status));
  cudaFree(workspace);
  cudaFree(weights);
  return status == cudaSuccess ? 0 : 1;
}

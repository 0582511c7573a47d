// Calls the CUDA runtime's less common entry points, all on stream 0, and prints the name of each.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>

#include "tests/sim/foreign_kernel.h"

#define CALL(name, ...) Note(#name, name(__VA_ARGS__))

namespace {

void Note(const char* name, int status) {
  std::puts(name);
  if (status != 0) std::exit(1);
}

template <class Function>
Function Fetch(const char* name) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr);
  return reinterpret_cast<Function>(function);
}

#define FETCHED(name, ...) Note(#name, Fetch<decltype(&name)>(#name)(__VA_ARGS__))

void VirtualMemory() {
  constexpr size_t kSize = 2 << 20;
  CUmemAllocationProp where{};
  where.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  where.location = {CU_MEM_LOCATION_TYPE_DEVICE, 1};
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr at = 0;
  FETCHED(cuMemCreate, &handle, kSize, &where, 0);
  FETCHED(cuMemAddressReserve, &at, kSize, 0, 0, 0);
  FETCHED(cuMemMap, at, kSize, 0, handle, 0);
  FETCHED(cuMemRelease, handle);
  FETCHED(cuMemUnmap, at, kSize);
  FETCHED(cuMemAddressFree, at, kSize);
}

void Allocations() {
  void* block = nullptr;
  CALL(cudaMallocManaged, &block, 100);
  CALL(cudaFree, block);
  CALL(cudaHostAlloc, &block, 200, 0);
  CALL(cudaFreeHost, block);
  cudaMemPool_t pool = nullptr;
  cudaDeviceGetDefaultMemPool(&pool, 0);
  CALL(cudaMallocFromPoolAsync, &block, 300, pool, nullptr);
  CALL(cudaFreeAsync, block, nullptr);
  cudaArray_t array = nullptr;
  const cudaChannelFormatDesc format = {32, 0, 0, 0, cudaChannelFormatKindFloat};
  CALL(cudaMallocArray, &array, &format, 16, 16);
  CALL(cudaFreeArray, array);
}

}  // namespace

int main() {
  const gpuguard::sim::ForeignKernel kernel("variant_kernel");
  static char host[4][100];
  void* rows = nullptr;
  size_t pitch = 0;
  CALL(cudaMallocPitch, &rows, &pitch, 100, 4);
  Allocations();

  cudaLaunchConfig_t config{};
  config.gridDim = {5, 1, 1};
  config.blockDim = {32, 1, 1};
  CALL(cudaLaunchKernel, kernel.entry(), 5, 32, nullptr, 0, nullptr);
  CALL(cudaLaunchKernelExC, &config, kernel.entry(), nullptr);
  CALL(cudaLaunchCooperativeKernel, kernel.entry(), 5, 32, nullptr, 0, nullptr);
  CALL(cudaMemset2D, rows, pitch, 0, 100, 4);
  CALL(cudaMemcpy2DAsync, rows, pitch, host, 100, 100, 4, cudaMemcpyHostToDevice, nullptr);
  CALL(cudaMemcpy2D, host, 100, rows, pitch, 100, 4, cudaMemcpyDeviceToHost);
  CALL(cudaStreamSynchronize, nullptr);
  VirtualMemory();
}

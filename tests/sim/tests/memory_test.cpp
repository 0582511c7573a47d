#include <sys/mman.h>

#include "tests/sim/tests/fixture.h"

namespace gpuguard::sim {
namespace {

using Memory = SimTest;

size_t FreeBytes() {
  size_t free = 0;
  size_t total = 0;
  EXPECT_OK(cudaMemGetInfo(&free, &total));
  return free;
}

TEST_F(Memory, RunningOutFillsTheSlotAndHarmsNothing) {
  void* block = nullptr;
  EXPECT_EQ(cudaMalloc(&block, FreeBytes() + 1), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaMalloc(&block, SIZE_MAX), cudaErrorMemoryAllocation);
  EXPECT_OK(cudaMalloc(&block, FreeBytes()));
  EXPECT_OK(cudaFree(block));
  EXPECT_EQ(cudaPeekAtLastError(), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
  EXPECT_OK(cudaGetLastError());
  EXPECT_EQ(cudaFree(block), cudaErrorInvalidValue);
}

TEST_F(Memory, StreamOrderedFreeMakesRoomAtOnceAndKeepsPagesForEarlierWork) {
  void* block = nullptr;
  const size_t all = FreeBytes();
  Hold(nullptr);
  EXPECT_OK(cudaMallocAsync(&block, all, nullptr));
  EXPECT_OK(cudaMemsetAsync(block, 1, 4));
  EXPECT_OK(cudaFreeAsync(block, nullptr));
  EXPECT_EQ(FreeBytes(), all);
  Open();
  EXPECT_OK(cudaDeviceSynchronize());
  EXPECT_EQ(cudaMemset(block, 1, 4), cudaErrorInvalidValue);
}

TEST_F(Memory, CopiesRespectPitchAndBounds) {
  void* block = nullptr;
  size_t pitch = 0;
  char text[] = "abcdef";
  EXPECT_OK(cudaMallocPitch(&block, &pitch, 3, 2));
  EXPECT_OK(cudaMemcpy2D(block, pitch, text, 3, 3, 2, cudaMemcpyHostToDevice));
  EXPECT_OK(cudaMemset2D(block, pitch, 'x', 1, 2));
  EXPECT_OK(cudaMemcpy2D(text, 3, block, pitch, 3, 2, cudaMemcpyDeviceToHost));
  EXPECT_STREQ(text, "xbcxef");
  EXPECT_EQ(cudaMemcpy(device_, block, 65, cudaMemcpyDefault), cudaErrorInvalidValue);
}

TEST_F(Memory, ArraysHoldElements) {
  const cudaChannelFormatDesc format{32, 0, 0, 0, cudaChannelFormatKindSigned};
  int values[4] = {1, 2, 3, 4};
  cudaMemcpy3DParms copy{};
  EXPECT_OK(cudaMalloc3DArray(&copy.dstArray, &format, {2, 1, 2}));
  copy.srcPtr = {values, 8, 2, 1};
  copy.extent = {2, 1, 2};
  copy.kind = cudaMemcpyDefault;
  EXPECT_OK(cudaMemcpy3D(&copy));
  std::swap(copy.srcArray, copy.dstArray);
  std::swap(copy.srcPtr, copy.dstPtr);
  copy.srcPos = {1, 0, 1};
  copy.extent = {1, 1, 1};
  EXPECT_OK(cudaMemcpy3D(&copy));
  EXPECT_EQ(values[0], 4);
  EXPECT_OK(cudaFreeArray(copy.srcArray));
}

TEST_F(Memory, VirtualMemoryLivesUntilItsLastMappingGoes) {
  constexpr size_t kSize = 2 << 20;
  const size_t before = FreeBytes();
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr base = 0;
  EXPECT_OK(cuMemAddressReserve(&base, 2 * kSize, 0, 0, 0));
  EXPECT_OK(cuMemCreate(&handle, kSize, &properties, 0));
  EXPECT_OK(cuMemMap(base, kSize, 0, handle, 0));
  EXPECT_OK(cuMemMap(base + kSize, kSize, 0, handle, 0));
  EXPECT_OK(cuMemSetAccess(base, 2 * kSize, &access, 1));
  EXPECT_OK(cuMemRelease(handle));
  int value = 0;
  EXPECT_OK(cuMemsetD32(base, 9, 1));
  EXPECT_OK(cuMemcpyDtoH(&value, base + kSize, 4));
  EXPECT_EQ(value, 9);
  EXPECT_EQ(cuMemFree(base), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(FreeBytes(), before - kSize);
  EXPECT_OK(cuMemUnmap(base, 2 * kSize));
  EXPECT_EQ(FreeBytes(), before);
}

TEST_F(Memory, OnlyMappedPagesCanBeRegisteredAndOnlyOnce) {
  constexpr size_t kSize = 1 << 16;
  void* pages = mmap(nullptr, kSize, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  EXPECT_EQ(cudaHostRegister(pages, kSize, 0), cudaErrorInvalidValue);
  mprotect(pages, kSize, PROT_READ | PROT_WRITE);
  EXPECT_OK(cudaHostRegister(pages, kSize, 0));
  EXPECT_EQ(cudaHostRegister(pages, kSize, 0), cudaErrorHostMemoryAlreadyRegistered);
  EXPECT_OK(cudaHostUnregister(pages));
  munmap(pages, kSize);
}

}  // namespace
}  // namespace gpuguard::sim

#include "tests/bench/instant.h"

extern "C" {

// NOLINTNEXTLINE(bugprone-reserved-identifier)
void __cudaRegisterFunction(void*, const void*, char*, const char*, int, void*, void*, void*, void*,
                            void*) {}
int cudaLaunchKernel(const void*, Dim3, Dim3, void**, size_t, void*) { return 0; }
int cudaGetLastError() { return 0; }
int cudaPeekAtLastError() { return 0; }
int cudaDeviceSynchronize() { return 0; }
int cudaFree(uintptr_t /*block*/) { return 0; }

int cudaMalloc(uintptr_t* block, size_t bytes) {
  static uintptr_t next = uintptr_t{1} << 44;
  *block = next += bytes;
  return 0;
}

int cudaGetKernel(const void** kernel, const void* stub) {
  *kernel = stub;
  return 0;
}

}  // extern "C"

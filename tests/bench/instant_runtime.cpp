#include "tests/bench/instant.h"

namespace {

void (*host_function)(void*) = nullptr;
void* host_data = nullptr;

}  // namespace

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

int cudaStreamCreateWithFlags(void** stream, unsigned /*flags*/) {
  static uintptr_t next = uintptr_t{1} << 40;
  *stream = reinterpret_cast<void*>(next += 64);
  return 0;
}

int cudaStreamDestroy(void* /*stream*/) { return 0; }

int cudaLaunchHostFunc(void* /*stream*/, void (*function)(void*), void* data) {
  host_function = function;
  host_data = data;
  return 0;
}

void RunHostFunction() { host_function(host_data); }

int cudaGetKernel(const void** kernel, const void* stub) {
  *kernel = stub;
  return 0;
}

}  // extern "C"

// A Python extension, called through ctypes.
#include <new>

#include "tests/preload/scenarios/gpu.h"

__global__ void gather(int* values, size_t index) { values[0] = values[index]; }

static int* values = nullptr;

extern "C" void launch_gather(size_t index) {
  if (values == nullptr) values = DeviceMemory();
  gather<<<1, 1>>>(values, index);  // site: gather
}

extern "C" int read_result() {
  int result = 0;
  return cudaMemcpy(&result, values, sizeof result, cudaMemcpyDeviceToHost);
}

extern "C" int check() {
  return cudaGetLastError();  // site: check
}

extern "C" int allocate_too_much() {
  void* block = nullptr;
  return cudaMalloc(&block, kTooMuch);
}

// A handler that lies beyond an interpreter's frames.
extern "C" void call_catching(void (*callback)()) {
  try {
    callback();
  } catch (const std::bad_alloc&) {
    std::puts("caught across the interpreter");
  }
}

// Kernels that run well when `bad` is 0, and each fault in their own way when it is 1.
#pragma once

#include <cassert>
#include <cstring>

#include "common.h"

// 4 TiB of ints: far from every block, and from the host's memory.
constexpr size_t kFar = size_t{1} << 40;

__global__ void bad_read(int* data, int bad) { data[0] = data[1 + bad * kFar]; }

__global__ void bad_write(int* data, int bad) { data[bad * kFar] = 1; }

__global__ void bad_alignment(int* data, int bad) {
  data[0] = *reinterpret_cast<volatile int*>(reinterpret_cast<char*>(data + 1) + bad);
}

// 4 MiB past the array: more than a block can have, and short of a cluster's next block.
__global__ void bad_shared(int* data, int bad) {
  __shared__ int tile[32];
  volatile int* place = tile + (bad << 20);
  *place = data[1];
  data[0] = *place;
}

__global__ void bad_assert(int* data, int bad) {
  assert(bad == 0);
  data[0] = 1;
}

__global__ void bad_trap(int* data, int bad) {
  if (bad != 0) __trap();
  data[0] = 1;
}

// The volatile read after the call keeps it from becoming a loop.
inline __device__ int Descend(volatile int* data, int levels) {
  volatile int frame[16];
  frame[levels % 16] = data[1];
  if (levels > 0) data[2] = Descend(data, levels - 1);
  return frame[levels % 16];
}

// A thread's stack is 1 KiB by default.
__global__ void bad_stack(int* data, int bad) { data[0] = Descend(data, 1 + bad * 100'000); }

__global__ void innocent(int* data) { data[3] += 1; }

__global__ void hold(unsigned ms) { Linger(ms); }

using FaultyKernel = void (*)(int*, int);

// Null if there is none of that name.
inline FaultyKernel FaultyKernelNamed(const char* name) {
  const struct {
    const char* name;
    FaultyKernel kernel;
  } kernels[] = {{"read", bad_read},     {"write", bad_write},   {"alignment", bad_alignment},
                 {"shared", bad_shared}, {"assert", bad_assert}, {"trap", bad_trap},
                 {"stack", bad_stack}};
  for (const auto& entry : kernels) {
    if (std::strcmp(entry.name, name) == 0) return entry.kernel;
  }
  return nullptr;
}

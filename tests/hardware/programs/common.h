// What the suite's CUDA programs share.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>

// For a call that has no reason to fail.
#define MUST(call) Must(call, #call)

inline void Must(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s gave %s\n", call, cudaGetErrorName(status));
  std::exit(2);
}

template <class T>
T* Zeroed(size_t count) {
  T* block = nullptr;
  MUST(cudaMalloc(&block, count * sizeof(T)));
  MUST(cudaMemset(block, 0, count * sizeof(T)));
  MUST(cudaDeviceSynchronize());
  return block;
}

inline cudaStream_t NewStream() {
  cudaStream_t stream = nullptr;
  MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

// At a clock of 1 GHz. A GPU's is up to three times as fast.
constexpr unsigned long long kCyclesPerMs = 1'000'000;

// The only way in which these kernels wait. Being unsigned, it also ends if the clock goes back.
inline __device__ void Linger(unsigned ms) {
  const unsigned long long start = clock64();
  while (clock64() - start < ms * kCyclesPerMs) {
  }
}

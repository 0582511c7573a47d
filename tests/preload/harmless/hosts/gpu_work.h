// What the hosts do on the GPU. They run with `--fault faulty`.
#pragma once

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tests/sim/foreign_kernel.h"

constexpr size_t kTooMuch = size_t{1} << 50;

// Six recorded calls, which leave nothing allocated or unfinished.
inline int Work() {
  const gpuguard::sim::ForeignKernel kernel("healthy");
  void* block = nullptr;
  char byte = 0;
  int status = cudaMalloc(&block, 256);
  status |= cudaMemset(block, 0, 256);
  status |= kernel.Launch();
  status |= cudaMemcpy(&byte, block, 1, cudaMemcpyDeviceToHost);
  status |= cudaDeviceSynchronize();
  return status | cudaFree(block);
}

// The launch shows that no retry is coming, so the report is printed there.
inline int RunOutOfMemory() {
  const gpuguard::sim::ForeignKernel kernel("healthy");
  void* block = nullptr;
  const int status = cudaMalloc(&block, kTooMuch);
  kernel.Launch();
  cudaDeviceSynchronize();
  return status;
}

inline int Fault() {
  const gpuguard::sim::ForeignKernel kernel("_Z6faultyv");
  kernel.Launch();
  return cudaDeviceSynchronize();
}

// Prints "0 2 700".
inline void WorkAndFail() {
  const int work = Work();
  const int memory = RunOutOfMemory();
  const int fault = Fault();
  printf("%d %d %d\n", work, memory, fault);
}

inline int StatusOf(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

inline bool Is(const char* argument, const char* word) {
  return argument != nullptr && strcmp(argument, word) == 0;
}

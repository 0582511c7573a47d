// Lets one scenario be built by nvcc and by hipcc: GPU(Malloc) is cudaMalloc or hipMalloc.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

#if defined(__HIPCC__) || defined(__HIP_PLATFORM_AMD__)
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#define GPU_HOST_ALLOC hipHostMalloc
#define GPU_HOST_FREE hipHostFree
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#define GPU_HOST_ALLOC cudaHostAlloc
#define GPU_HOST_FREE cudaFreeHost
#endif

// Ends the scenario if a call that it relies on fails.
#define MUST(call)                                        \
  do {                                                    \
    if (const int status_ = (call)) {                     \
      std::printf("%s failed with %d\n", #call, status_); \
      std::exit(99);                                      \
    }                                                     \
  } while (false)

constexpr size_t kTooMuch = size_t{1} << 46;

template <class T = int>
T* DeviceMemory(size_t count = 256) {
  void* block = nullptr;
  MUST(GPU(Malloc)(&block, count * sizeof(T)));
  return static_cast<T*>(block);
}

// A word that both the host and the GPU can see.
inline volatile int* Flag() {
  void* flag = nullptr;
  MUST(GPU_HOST_ALLOC(&flag, sizeof(int), 3));
  *static_cast<int*>(flag) = 0;
  return static_cast<int*>(flag);
}

inline GPU(Stream_t) NewStream(unsigned flags = GPU(StreamNonBlocking)) {
  GPU(Stream_t) stream = nullptr;
  MUST(GPU(StreamCreateWithFlags)(&stream, flags));
  return stream;
}

inline std::string Mode(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  return argc > 1 ? argv[1] : "";
}

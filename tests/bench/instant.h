#pragma once

#include <cstddef>
#include <cstdint>

// A CUDA whose calls cost nothing, so that a benchmark measures gpuguard alone.
extern "C" {

struct Dim3 {
  unsigned x, y, z;
};

// NOLINTBEGIN(bugprone-reserved-identifier)
void __cudaRegisterFunction(void* module, const void* stub, char* device, const char* name,
                            int threads, void*, void*, void*, void*, void*);
// NOLINTEND(bugprone-reserved-identifier)
int cudaLaunchKernel(const void* stub, Dim3 grid, Dim3 block, void** arguments, size_t shared,
                     void* stream);
int cudaGetLastError();
int cudaDeviceSynchronize();
int cudaMalloc(uintptr_t* block, size_t bytes);
int cudaFree(uintptr_t block);
int cudaStreamCreateWithFlags(void** stream, unsigned flags);
int cudaStreamDestroy(void* stream);
int cudaLaunchHostFunc(void* stream, void (*function)(void*), void* data);

// Runs the one that was launched last, as the driver would once its stream had got there.
void RunHostFunction();

// How many the calling thread has made. The runtime makes none, so they are all gpuguard's.
uint64_t DriverCalls();

}  // extern "C"

// Of every kernel; each has 8 bytes.
inline constexpr size_t kParameters = 4;

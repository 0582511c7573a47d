#pragma once

// The part of the vendors' interfaces that the stand-in libraries have. Each call that reaches one
// prints "LIBRARY: FUNCTION BYTES", so a test gives every allocation a size of its own.

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { kInvalidValue = 1, kOutOfMemory = 2, kIllegalAddress = 700 };
enum { kPerThreadFlag = 2, kDriverVersion = 13000, kMemorySize = 1 << 20 };

typedef int Allocate(void** out, size_t bytes);
typedef int Launch(const void* kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                   unsigned by, unsigned bz, unsigned shared, void* stream, void** arguments,
                   void** extra);
typedef int Resolver(const char* name, void** out, int version, uint64_t flags);
typedef int Resolver2(const char* name, void** out, int version, uint64_t flags, int* result);

Allocate cuMemAlloc_v2, cudaMalloc, hipMalloc;
// A kernel is its name. Every kernel faults.
Launch cuLaunchKernel, cuLaunchKernel_ptsz, cuLaunchKernel_v9;
Resolver cuGetProcAddress;
Resolver2 cuGetProcAddress_v2;
int cuMemFree_v2(void* block);
int cuCtxSynchronize(void);
int cuCtxSynchronize_v2(void* context);
int cudaFree(void* block);
int cudaGetLastError(void);

#ifdef __cplusplus
}
#endif

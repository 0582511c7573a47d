// Comes first in the twin of a HIP source: the runtime's header as a host compiler sees it, and
// what that header leaves to AMD's own compiler.
#pragma once

#define __HIP_PLATFORM_AMD__ 1
#include <hip/hip_runtime.h>

#undef HIP_SYMBOL
#define HIP_SYMBOL(name) name
#undef hipLaunchKernelGGL
#define hipLaunchKernelGGL(kernel, grid, block, shared_bytes, stream, ...) (kernel)(__VA_ARGS__)

// The host's own would raise SIGILL.
#define __builtin_trap() __trap()
#define __builtin_amdgcn_s_sleep(cycles) __nanosleep(cycles)

// The device language, for the host's compiler. It comes before the source of a twin, and after the
// vendor's runtime header, whose empty definitions of the qualifiers it replaces.
#pragma once

#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstdio>

#include "tests/sim/twin/abi.h"

#undef __global__
#undef __device__
#undef __constant__
#undef __shared__
#undef __host__
#undef __forceinline__
#undef __noinline__
#undef __launch_bounds__

// `retain` marks a function's section in the assembly, which is how the build finds the kernels.
#define __global__ __attribute__((used, retain))
// Exported, so that a copy to a symbol can find the variable.
#define __device__ __attribute__((visibility("protected")))
#define __constant__ __device__
// One host thread runs a whole block.
#define __shared__ static thread_local
#define __host__
#define __forceinline__ inline
// Empty, since the standard library has an attribute of that name.
#define __noinline__
#define __launch_bounds__(...)

namespace gpuguard::sim {
extern constinit thread_local TwinState twin_state;
}  // namespace gpuguard::sim

#define gridDim (::gpuguard::sim::twin_state.grid)
#define blockDim (::gpuguard::sim::twin_state.block)
#define blockIdx (::gpuguard::sim::twin_state.block_index)
#define threadIdx (::gpuguard::sim::twin_state.thread_index)

using std::max;
using std::min;

void __syncthreads();
void __nanosleep(unsigned nanoseconds);
void __trap();
long long clock64();

inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }

template <class T, class Value>
T atomicExch(T* address, Value value) {
  T desired = value;
  T old;
  __atomic_exchange(address, &desired, &old, __ATOMIC_SEQ_CST);
  return old;
}

template <class T, class Expected, class Value>
T atomicCAS(T* address, Expected expected, Value value) {
  T old = expected;
  T desired = value;
  __atomic_compare_exchange(address, &old, &desired, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  return old;
}

template <class T, class Value>
T atomicAdd(T* address, Value value) {
  T old = *address;
  T sum;
  do {
    sum = old + value;
  } while (
      !__atomic_compare_exchange(address, &old, &sum, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
  return old;
}

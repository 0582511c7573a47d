// The state of one copy of the runtime, and what its entry points have in common. An entry point
// never calls another, because a linker's --wrap would see that call.
#pragma once

#include <cuda_runtime_api.h>

#include "tests/sim/runtime/driver_table.h"

// The driver and the runtime give an error the same number.
#define SIM_TRY(call) \
  if (const int error = (call); error != 0) return error

namespace gpuguard::sim {

// Files that hold calls with a `_ptsz` or `_ptds` form are compiled twice, and the header renames
// them.
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
constexpr bool kPerThread = true;
#else
constexpr bool kPerThread = false;
#endif

// Loads and starts the driver on first use.
int Start();
// Also makes a context current, if the thread has none.
int StartContext();
const Driver& GetDriver(bool per_thread);

int PrimaryContext(int device, CUcontext* context);
int CurrentDevice(int* device);

// Keeps a failure in this thread's last-error slot.
cudaError_t Finish(int error);

template <class Body>
static cudaError_t Call(const Body& body, int (*start)() = StartContext) {
  const int error = start();
  return Finish(error != 0 ? error : body(GetDriver(kPerThread)));
}

template <class Body>
static cudaError_t CallWithoutContext(const Body& body) {
  return Call(body, Start);
}

// For an entry point whose arguments are the driver's.
template <class Function, class... Arguments>
static cudaError_t Forward(Function Driver::*function, Arguments... arguments) {
  return Call([&](const Driver& cu) { return (cu.*function)(arguments...); });
}

inline CUdeviceptr Address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// For the runtime's types that have the layout of the driver's.
template <class To, class From>
To* As(From* pointer) {
  static_assert(sizeof(To) == sizeof(From));
  return reinterpret_cast<To*>(pointer);
}

}  // namespace gpuguard::sim

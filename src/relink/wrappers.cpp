// The linker's --wrap sends a program's allocations here, above its static CUDA runtime, where an
// exception is safe. This file needs no C++ runtime, so C programs can link it too.

#include <cstddef>

#include "hooks/abi.h"
#include "hooks/relink.h"

#pragma weak gpuguard_relinked

extern "C" int cudaGetLastError();

namespace gpuguard::relink {
namespace {

using gpuguard::Address;
using hooks::Extent;

template <auto Real, class... Args>
[[gnu::always_inline]] inline int Forward(const char* name, void* caller, Args... args) {
  static void* cached = nullptr;
  void* hook = __atomic_load_n(&cached, __ATOMIC_RELAXED);
  if (hook == nullptr && &gpuguard_relinked != nullptr) {
    hook = gpuguard_relinked(name);
    __atomic_store_n(&cached, hook, __ATOMIC_RELAXED);
  }
  if (hook == nullptr) return Real(args...);
  const Link link{reinterpret_cast<void*>(Real), cudaGetLastError,
                  reinterpret_cast<uintptr_t>(caller)};
  return reinterpret_cast<int (*)(const Link*, Args...)>(hook)(&link, args...);
}

}  // namespace

// meson.build reads the names from these lines.
#define WRAP(name, parameters, ...)                                                 \
  extern "C" int __real_##name parameters;                                          \
  extern "C" int __wrap_##name parameters {                                         \
    return Forward<__real_##name>(#name, __builtin_return_address(0), __VA_ARGS__); \
  }

// clang-format off
WRAP(cudaMalloc, (Address out, size_t bytes), out, bytes)
WRAP(cudaMallocPitch, (Address out, Address pitch, size_t width, size_t rows), out, pitch, width, rows)
WRAP(cudaMalloc3D, (Address out, Extent extent), out, extent)
WRAP(cudaMallocManaged, (Address out, size_t bytes, unsigned flags), out, bytes, flags)
WRAP(cudaMallocHost, (Address out, size_t bytes), out, bytes)
WRAP(cudaHostAlloc, (Address out, size_t bytes, unsigned flags), out, bytes, flags)
WRAP(cudaHostRegister, (Address block, size_t bytes, unsigned flags), block, bytes, flags)
WRAP(cudaMallocArray, (Address out, Address format, size_t width, size_t rows, unsigned flags), out, format, width, rows, flags)
WRAP(cudaMalloc3DArray, (Address out, Address format, Extent extent, unsigned flags), out, format, extent, flags)
WRAP(cudaMallocMipmappedArray, (Address out, Address format, Extent extent, unsigned levels, unsigned flags), out, format, extent, levels, flags)
WRAP(cudaMallocAsync, (Address out, size_t bytes, Address stream), out, bytes, stream)
WRAP(cudaMallocAsync_ptsz, (Address out, size_t bytes, Address stream), out, bytes, stream)
WRAP(cudaMallocFromPoolAsync, (Address out, size_t bytes, Address pool, Address stream), out, bytes, pool, stream)
WRAP(cudaMallocFromPoolAsync_ptsz, (Address out, size_t bytes, Address pool, Address stream), out, bytes, pool, stream)
// clang-format on

}  // namespace gpuguard::relink

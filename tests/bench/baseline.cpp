// The preloads that gpuguard is held against. All forward the call; a launch may do one thing more.
#include <dlfcn.h>

#include <array>
#include <atomic>

#include "base/clock.h"
#include "tests/bench/instant.h"

#ifdef BACKTRACE
extern "C" int unw_backtrace(void** frames, int size);
#endif

namespace {

// Not at the start: PyTorch loads its runtime later, and out of sight.
template <class Function>
Function* Next(const char* name) {
  void* runtime = dlopen("libcudart.so.12", RTLD_LAZY | RTLD_NOLOAD);
  return reinterpret_cast<Function*>(dlsym(runtime != nullptr ? runtime : RTLD_NEXT, name));
}

void Record([[maybe_unused]] const void* stub) {
#if defined(BACKTRACE)
  std::array<void*, 256> frames;
  unw_backtrace(frames.data(), frames.size());
#elif defined(FLOOR)
  // As many records, of the same size, as a default log has.
  alignas(64) static std::array<std::array<uint64_t, 16>, 49152> ring;
  static std::atomic<uint64_t> count;
  const uint64_t number = count++;
  auto& record = ring[number % ring.size()];
  record.fill(reinterpret_cast<uintptr_t>(stub));
  record[1] = gpuguard::Ticks();
  asm volatile("" : : "r"(&record) : "memory");
#endif
}

}  // namespace

extern "C" int cudaLaunchKernel(const void* stub, Dim3 grid, Dim3 block, void** arguments,
                                size_t shared, void* stream) {
  static auto* const next = Next<decltype(cudaLaunchKernel)>("cudaLaunchKernel");
  Record(stub);
  return next(stub, grid, block, arguments, shared, stream);
}

extern "C" int cudaGetLastError() {
  static auto* const next = Next<decltype(cudaGetLastError)>("cudaGetLastError");
  return next();
}

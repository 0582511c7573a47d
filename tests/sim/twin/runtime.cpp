// Linked into each twin, with no instrumentation. It takes the place of the sanitizers' libraries,
// and hands the compiler's checks to the device model.
#include <cstdio>
#include <ctime>

#include "tests/sim/twin/abi.h"
#include "tests/sim/twin/entry.h"

namespace gpuguard::sim {
constinit thread_local TwinState twin_state;
}  // namespace gpuguard::sim

using gpuguard::sim::Fault;
using gpuguard::sim::twin_state;

void __syncthreads() { twin_state.host->Barrier(); }
void __nanosleep(unsigned) { twin_state.host->Pause(); }
void __trap() { twin_state.host->Raise(Fault::kTrap, 0); }

// The simulated clock runs at 1 GHz.
long long clock64() {
  twin_state.host->Pause();
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000LL + now.tv_nsec;
}

extern "C" {

[[gnu::visibility("default")]] extern const gpuguard::sim::TwinTable simgpu_twin = {
    [] { return &twin_state; }, gpuguard::sim::kTwinEntries};

#define SIM_CHECKS(size)                                                                        \
  void __asan_load##size##_noabort(uintptr_t address) { twin_state.host->Read(address, size); } \
  void __asan_store##size##_noabort(uintptr_t address) { twin_state.host->Access(address, size); }
SIM_CHECKS(1)
SIM_CHECKS(2)
SIM_CHECKS(4)
SIM_CHECKS(8)
SIM_CHECKS(16)

void __asan_loadN_noabort(uintptr_t address, size_t size) { twin_state.host->Read(address, size); }
void __asan_storeN_noabort(uintptr_t address, size_t size) {
  twin_state.host->Access(address, size);
}
void __asan_handle_no_return() {}

void __ubsan_handle_type_mismatch_v1(void*, uintptr_t address) {
  twin_state.host->Raise(Fault::kMisalignedAddress, address);
}

void* __real_memcpy(void* to, const void* from, size_t size);
void* __wrap_memcpy(void* to, const void* from, size_t size) {
  twin_state.host->Read(reinterpret_cast<uintptr_t>(from), size);
  twin_state.host->Access(reinterpret_cast<uintptr_t>(to), size);
  return __real_memcpy(to, from, size);
}

void* __real_memset(void* to, int value, size_t size);
void* __wrap_memset(void* to, int value, size_t size) {
  twin_state.host->Access(reinterpret_cast<uintptr_t>(to), size);
  return __real_memset(to, value, size);
}

void __wrap___assert_fail(const char* test, const char* file, unsigned line, const char* function) {
  const auto& block = twin_state.block_index;
  const auto& thread = twin_state.thread_index;
  char text[2048];
  std::snprintf(text, sizeof text,
                "%s:%u: %s: block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.\n", file,
                line, function, block.x, block.y, block.z, thread.x, thread.y, thread.z, test);
  twin_state.host->Complain(text);
  twin_state.host->Raise(Fault::kAssert, 0);
}

}  // extern "C"

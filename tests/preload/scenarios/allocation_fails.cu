// One allocation fails beneath each kind of caller that the exception rule tells apart.
#include <gpuguard/gpuguard.h>
#include <unistd.h>

#include <stdexcept>
#include <thread>

#include "tests/preload/scenarios/gpu.h"

#define NOINLINE __attribute__((noinline))

__global__ void store(int* value) { *value = 7; }

void* const kUntouched = reinterpret_cast<void*>(0x1234);
void* block = kUntouched;

NOINLINE void Allocate() {
  const int status = GPU(Malloc)(&block, kTooMuch);  // site: too much
  std::printf("returned %d\n", status);
}

NOINLINE void AllocatePinned() {
  std::printf("returned %d\n", GPU_HOST_ALLOC(&block, kTooMuch, 0));
}
NOINLINE void AllocateAsync() {
  std::printf("returned %d\n", GPU(MallocAsync)(&block, kTooMuch, NewStream()));
}
NOINLINE void InNoexcept() noexcept { Allocate(); }

namespace rmm {
NOINLINE void do_allocate() { std::printf("returned %d\n", GPU(Malloc)(&block, kTooMuch)); }
}  // namespace rmm

namespace cub {
inline __attribute__((always_inline)) int DeviceAllocate() { return GPU(Malloc)(&block, kTooMuch); }
}  // namespace cub

NOINLINE void ThroughInlinedAllocator() { std::printf("returned %d\n", cub::DeviceAllocate()); }

struct AllocatesWhenDestroyed {
  NOINLINE ~AllocatesWhenDestroyed() noexcept(false) {
    try {
      Allocate();
    } catch (const gpuguard::OutOfMemory&) {
      std::puts("caught in the destructor");
    }
  }
};

NOINLINE void WhileUnwinding() {
  try {
    AllocatesWhenDestroyed guard;
    throw 1;
  } catch (int) {
  }
}

struct Noisy {
  ~Noisy() { std::puts("destructor ran"); }
};

NOINLINE void WithDestructor() {
  Noisy noisy;
  Allocate();
}

template <class Exception>
NOINLINE void Catching(void (*work)()) {
  try {
    work();
  } catch (const Exception& error) {
    std::printf("caught: %s\n", error.what());
    std::printf("pointer %s\n", block == nullptr ? "null" : "not null");
  }
}

NOINLINE void CatchingAll() {
  try {
    Allocate();
  } catch (...) {
    std::puts("caught: anything");
  }
}

NOINLINE void CatchingOwnType() {
  try {
    Allocate();
  } catch (const gpuguard::OutOfMemory& error) {
    std::printf("caught: %zu bytes, GPU %d, %s\n", error.bytes(), error.device(), error.api());
  }
}

NOINLINE void RetryAtSameCall() {
  for (size_t bytes = kTooMuch; true; bytes >>= 16) {
    void** fresh = new void*;
    if (GPU(Malloc)(fresh, bytes) == 0) break;
  }
}

NOINLINE void RetryWithSamePointer() {
  if (GPU(Malloc)(&block, kTooMuch) == 0) return;
  std::puts("retrying");
  MUST(GPU(Malloc)(&block, 4096));
}

int main(int argc, char** argv) {
  const std::string mode = Mode(argc, argv);
  int* small = DeviceMemory();
  void* large = nullptr;
  MUST(GPU(Malloc)(&large, 48 << 20));  // site: large holder

  if (mode == "bad_alloc") Catching<std::bad_alloc>(WithDestructor);
  if (mode == "asks") Catching<gpuguard::OutOfMemory>(WithDestructor);
  if (mode == "own-type") CatchingOwnType();
  if (mode == "exception") Catching<std::exception>(Allocate);
  if (mode == "catch-all") CatchingAll();
  if (mode == "inner-generic")
    Catching<gpuguard::OutOfMemory>([] { Catching<std::exception>(Allocate); });
  if (mode == "inner-unrelated")
    Catching<gpuguard::OutOfMemory>([] { Catching<std::logic_error>(Allocate); });
  if (mode == "no-handler") Allocate();
  if (mode == "other-thread") Catching<gpuguard::OutOfMemory>([] { std::thread(Allocate).join(); });
  if (mode == "noexcept") Catching<gpuguard::OutOfMemory>(InNoexcept);
  if (mode == "in-flight") WhileUnwinding();
  if (mode == "pinned") Catching<gpuguard::OutOfMemory>(AllocatePinned);
  if (mode == "async") Catching<gpuguard::OutOfMemory>(AllocateAsync);
  if (mode == "rmm") Catching<gpuguard::OutOfMemory>(rmm::do_allocate);
  if (mode == "inlined-cub") Catching<gpuguard::OutOfMemory>(ThroughInlinedAllocator);
  if (mode == "unrelated") {
    Allocate();
    DeviceMemory();
  }
  if (mode == "retry-call") RetryAtSameCall();
  if (mode == "retry-pointer") RetryWithSamePointer();
  for (int i = 0; mode == "repeats" && i < 3; ++i) Catching<gpuguard::OutOfMemory>(Allocate);
  if (mode == "exit" || mode == "killed") {
    Allocate();
    std::fputs("leaving\n", stderr);
    if (mode == "killed") _exit(9);
    return 0;
  }

  std::printf("last error %d\n", GPU(GetLastError)());
  std::fputs("launching\n", stderr);
  store<<<1, 1>>>(small);
  int value = 0;
  MUST(GPU(Memcpy)(&value, small, sizeof value, GPU(MemcpyDeviceToHost)));
  std::printf("kernel stored %d\n", value);
}

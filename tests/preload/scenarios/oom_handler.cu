// A program with an OOM handler. Run it with 256 MiB of GPU memory.
#include <gpuguard/gpuguard.h>

#include <stdexcept>

#include "tests/preload/scenarios/gpu.h"

struct SolverError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void* cache = nullptr;

bool FreeCache(const gpuguard::AllocationFailure& failure) {
  std::printf("handler: %s, %zu bytes, GPU %d, attempt %d\n", failure.api, failure.bytes,
              failure.device, failure.attempt);
  if (cache == nullptr) return false;
  MUST(GPU(Free)(cache));
  cache = nullptr;
  return true;
}

bool ThrowOwnType(const gpuguard::AllocationFailure&) { throw SolverError("no room to solve"); }

bool FailAgain(const gpuguard::AllocationFailure&) {
  void* block = nullptr;
  std::printf("inside the handler: %d\n", GPU(Malloc)(&block, kTooMuch));
  return false;
}

__attribute__((noinline)) void Allocate(size_t bytes) {
  void* block = nullptr;
  std::printf("returned %d\n", GPU(Malloc)(&block, bytes));
}

template <class Exception>
__attribute__((noinline)) void AllocateCatching(size_t bytes) {
  try {
    Allocate(bytes);
  } catch (const Exception& error) {
    std::printf("caught: %s\n", error.what());
  }
}

int main(int argc, char** argv) {
  const std::string mode = Mode(argc, argv);
  MUST(GPU(Malloc)(&cache, 160 << 20));
  const gpuguard::OomHandler handler = mode.find("throw") == 0 ? ThrowOwnType
                                       : mode == "reenter"     ? FailAgain
                                                               : FreeCache;
  const bool was_empty = gpuguard::set_oom_handler(handler) == nullptr;
  std::printf("active %d, handler set %d\n", gpuguard::is_active(),
              was_empty && gpuguard::get_oom_handler() == handler);

  if (mode == "retry") Allocate(160 << 20);
  if (mode == "give-up") AllocateCatching<std::bad_alloc>(kTooMuch);
  if (mode == "throw") AllocateCatching<std::runtime_error>(kTooMuch);
  if (mode == "throw-uncaught") AllocateCatching<std::logic_error>(kTooMuch);
  if (mode == "reenter") Allocate(kTooMuch);
  std::printf("last error %d\n", GPU(GetLastError)());
}

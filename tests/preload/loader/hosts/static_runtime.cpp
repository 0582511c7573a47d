// Usage: static_runtime catches | ignores | tests | launches KERNEL
// Holds a runtime of its own, as a program that nvcc links does.

#include <dlfcn.h>

#include <cstdio>
#include <string_view>

#include "../../../../src/include/gpuguard/gpuguard.h"
#include "gpu.h"

namespace {

Allocate* allocate;
Launch* launch;
// Keeps the runtime's calls from being tail calls.
volatile int last_status;

template <class Function>
void Fetch(const char* name, Function*& function) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  auto* resolver = reinterpret_cast<Resolver2*>(dlsym(driver, "cuGetProcAddress_v2"));
  resolver(name, reinterpret_cast<void**>(&function), 12000, 0, nullptr);
}

}  // namespace

// Weak, so that the compiler calls them without looking inside.
#define ENTRY_POINT extern "C" [[gnu::noinline, gnu::weak]]

ENTRY_POINT int cudaMalloc(void** out, size_t bytes) {
  const int status = allocate(out, bytes);
  last_status = status;
  std::puts("the runtime has finished");
  return status;
}

ENTRY_POINT int cudaLaunchKernel(const char* kernel, void** arguments) {
  const int status = launch(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
  last_status = status;
  return status;
}

namespace {

[[gnu::noinline]] void Store(void* block, const char* kernel = "_Z5storePi") {
  void* arguments[] = {static_cast<void*>(&block)};
  std::printf("launch gave %d\n", cudaLaunchKernel(kernel, arguments));
}

[[gnu::noinline]] void Ignores() {
  void* block = nullptr;
  cudaMalloc(&block, kMemorySize + 1);
  Store(block);
}

[[gnu::noinline]] void Tests() {
  void* block = nullptr;
  cudaMalloc(&block, kMemorySize + 1);
  if (block == nullptr) std::puts("no workspace");
  Store(block);
}

template <class Exception>
[[gnu::noinline]] void Catching(void (*way)()) {
  try {
    way();
  } catch (const Exception&) {
    std::puts("caught");
  }
}

}  // namespace

int main(int argc, char** argv) {
  Fetch("cuMemAlloc", allocate);
  Fetch("cuLaunchKernel", launch);
  const std::string_view mode = argc > 1 ? argv[1] : "";
  if (mode == "catches") Catching<gpuguard::OutOfMemory>(Ignores);
  if (mode == "ignores") Catching<std::exception>(Ignores);
  if (mode == "tests") Catching<std::exception>(Tests);
  if (mode == "launches") Store(nullptr, argv[2]);
  return std::uncaught_exceptions();
}

// Asks for more than there is, with a handler waiting.

#include <cstdio>
#include <exception>

#include "../../../../src/include/gpuguard/gpuguard.h"
#include "gpu.h"

namespace {

struct Cleanup {
  ~Cleanup() { std::puts("cleaned up"); }
};

[[gnu::noinline]] void AskTooMuch() {
  const Cleanup cleanup;
  void* block = nullptr;
  std::printf("returned %d\n", cudaMalloc(&block, kMemorySize + 1));
}

}  // namespace

int main() {
  try {
    AskTooMuch();
  } catch (const gpuguard::OutOfMemory&) {
    std::puts("caught");
  }
  return std::uncaught_exceptions();
}

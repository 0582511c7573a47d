#include <gpuguard/gpuguard.h>

#include <cstdio>

int main() {
  void* block = nullptr;
  try {
    std::printf("returned %d\n", cudaMalloc(&block, size_t{1} << 45));
  } catch (const gpuguard::OutOfMemory& error) {
    std::printf("caught %s\n", error.api());
  }
}

// Usage: allocator_callback stale|null [bad_alloc]
// An allocation fails inside a callback from a C library, which ignores that. Unguarded, it leaves
// either a stale error ("stale") or a kernel on a null buffer ("null") behind.
#include <gpuguard/gpuguard.h>

#include "tests/preload/scenarios/gpu.h"

extern "C" int solver_execute(int (*allocate)(void**, size_t), void (*factorise)(void*), size_t);

__global__ void factorise(int* workspace) { workspace[threadIdx.x] = 1; }

int AllocateForSolver(void** block, size_t bytes) { return cudaMallocAsync(block, bytes, nullptr); }
void Factorise(void* workspace) { factorise<<<1, 32>>>(static_cast<int*>(workspace)); }

template <class Exception>
void Solve(size_t bytes, bool launch) {
  try {
    solver_execute(AllocateForSolver, launch ? Factorise : nullptr, bytes);  // site: solve
  } catch (const Exception&) {
    std::puts("solve: out of memory");
    return;
  }
  const int status = cudaDeviceSynchronize();
  std::printf("solve: %d\n", status != 0 ? status : cudaPeekAtLastError());
}

int main(int argc, char** argv) {
  const auto solve = argc > 2 ? Solve<std::bad_alloc> : Solve<gpuguard::OutOfMemory>;
  solve(kTooMuch, Mode(argc, argv) == "null");
  solve(4096, true);
}

// Usage: large_kernel NAME [SIZE]...
// Launches a kernel with parameters of those sizes, and last a pointer to a freed block.
#include <vector>

#include "gpu_work.h"

int main(int argc, char** argv) {
  std::vector<char> zeros(1 << 15);
  std::vector<void*> arguments(argc - 2, zeros.data());
  std::string parameters;
  for (int i = 2; i < argc; ++i)
    parameters += std::string(".param .align 1 .b8 p[") + argv[i] + "], ";
  const gpuguard::sim::ForeignKernel kernel(argv[1],
                                            parameters + gpuguard::sim::Parameters<int*>());
  void* block = nullptr;
  cudaMalloc(&block, 256);
  cudaFree(block);
  arguments.push_back(static_cast<void*>(&block));
  const int status = cudaLaunchKernel(kernel.entry(), 1, 32, arguments.data(), 0, nullptr);
  printf("%d\n", status | cudaDeviceSynchronize());
}

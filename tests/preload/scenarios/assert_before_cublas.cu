// A device assert fails, and the first to hear of it is cuBLAS, as it starts.
#include <dlfcn.h>

#include <cassert>

#include "tests/preload/scenarios/gpu.h"

__global__ void embed(int* table, int token) {
  assert(token < 256);
  table[token] = 1;
}

__global__ void normalise(int* table) { table[0] = 0; }

int main(int argc, char** argv) {
  Mode(argc, argv);
  void* cublas = dlopen("libcublas.so.12", RTLD_NOW);
  const auto create = reinterpret_cast<int (*)(void**)>(dlsym(cublas, "cublasCreate_v2"));
  int* table = DeviceMemory();
  embed<<<1, 1>>>(table, 32000);  // site: embed
  normalise<<<1, 1>>>(table);

  void* handle = nullptr;
  const int status = create(&handle);  // site: cublas
  std::printf("cublasCreate %s\n", status == 0 ? "succeeded" : "failed");
  for (int i = 0; i < 5000; ++i) (void)cudaDeviceSynchronize();
  std::printf("later %d\n", cudaFree(table));
}

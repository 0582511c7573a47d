#include <cuda.h>
#include <dlfcn.h>

#include "gpu_work.h"

int main() {
  Work();
  // glibc's own dlsym gives the driver's function with no hook before it.
  const auto look_up =
      reinterpret_cast<decltype(&dlsym)>(dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym"));
  const auto allocate = reinterpret_cast<decltype(&cuMemAlloc)>(
      look_up(dlopen("libcuda.so.1", RTLD_NOW), "cuMemAlloc_v2"));
  CUdeviceptr unseen = 0;
  printf("allocated %d\n", allocate(&unseen, 4096));
  char* block = reinterpret_cast<char*>(unseen);
  printf("inside %d\n", cudaFree(block + 512));
  printf("unseen %d\n", cudaFree(block));
  printf("twice %d\n", cudaFree(block));
  printf("null %d\n", cudaFree(nullptr));
  printf("stack %d\n", cudaFreeHost(&unseen));
}

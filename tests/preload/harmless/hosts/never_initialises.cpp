// A hooked call before cuInit must fail, or a later fork would find CUDA started.
#include <cuda.h>

#include <cstdio>

int main() {
  CUdeviceptr block = 0;
  printf("%d\n", cuMemAlloc(&block, 256));
  printf("%d\n", cuCtxSynchronize());
}

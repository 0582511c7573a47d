// Starts a real CUDA runtime, which the test links in, and prints what it answers.

#include <dlfcn.h>

#include <cstddef>
#include <cstdio>

extern "C" {
int cudaDeviceSynchronize();
int cudaDriverGetVersion(int*);
int cudaFree(void*);
int cudaGetLastError();
int cudaMalloc(void**, size_t);
int cudaPeekAtLastError();
int cudaStreamCreate(void**);
}

int main() {
  int version = -1;
  void* out = &version;
  printf("before %d\n", cudaPeekAtLastError());
  printf("malloc %d\n", cudaMalloc(&out, 256));
  printf("pointer %s\n", out == &version ? "kept" : "changed");
  printf("last error %d\n", cudaGetLastError());
  printf("last error again %d\n", cudaGetLastError());
  printf("stream %d\n", cudaStreamCreate(&out));
  printf("free %d\n", cudaFree(nullptr));
  printf("sync %d\n", cudaDeviceSynchronize());
  printf("version %d\n", cudaDriverGetVersion(&version));
  printf("driver %d\n", version);

  // With no GPU a static runtime makes no call that is recorded, and notices need a log.
  if (void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD)) {
    reinterpret_cast<int (*)()>(dlsym(driver, "cuCtxSynchronize"))();
  }
}

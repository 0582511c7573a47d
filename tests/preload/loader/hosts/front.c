// A library that has the driver's names and forwards them by handle, as on WSL.

#include "host.h"

int cuMemAlloc_v2(void** out, size_t bytes) {
  printf("front: cuMemAlloc_v2 %zu\n", bytes);
  Allocate* real = Need(dlsym(Open("libcuda.so.1"), "cuMemAlloc_v2"));
  return real(out, bytes);
}

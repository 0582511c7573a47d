// Another preload, with no symbol versions. INTERPOSER_ROUTE=handle keeps it from using RTLD_NEXT.

#include "host.h"

static int Forward(const char* name, const char* library, void** out, size_t bytes) {
  printf("interposer: %s %zu\n", name, bytes);
  const char* route = getenv("INTERPOSER_ROUTE");
  Allocate* real = route != NULL && Is(route, "handle") ? NULL : dlsym(RTLD_NEXT, name);
  if (real == NULL) real = Need(dlsym(Open(library), name));
  return real(out, bytes);
}

#ifdef DRIVER
int cuMemAlloc_v2(void** out, size_t bytes) {
  return Forward("cuMemAlloc_v2", "libcuda.so.1", out, bytes);
}
#else
int cudaMalloc(void** out, size_t bytes) {
  return Forward("cudaMalloc", "libcudart12.so", out, bytes);
}
int hipMalloc(void** out, size_t bytes) { return Forward("hipMalloc", "libhip.so", out, bytes); }
#endif

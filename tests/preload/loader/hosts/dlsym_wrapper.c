// Another preload, which wraps dlsym in plain C and answers one name with a function of its own.

#include "host.h"

#ifdef __x86_64__
#define OLDEST_GLIBC "GLIBC_2.2.5"
#else
#define OLDEST_GLIBC "GLIBC_2.17"
#endif

static Allocate* real;

static int Limited(void** out, size_t bytes) {
  printf("wrapper: cuMemAlloc_v2 %zu\n", bytes);
  return real(out, bytes);
}

void* dlsym(void* handle, const char* name) {
  void* (*glibc)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", OLDEST_GLIBC);
  void* found = glibc(handle, name);
  if (found == NULL || !Is(name, "cuMemAlloc_v2")) return found;
  real = found;
  return Limited;
}

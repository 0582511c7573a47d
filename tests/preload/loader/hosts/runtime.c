// Stands in for a CUDA runtime, and reaches the driver as the real ones do.

#include "host.h"

static void* Fetch(const char* name) {
  Resolver2* first = Need(dlsym(Open("libcuda.so.1"), "cuGetProcAddress_v2"));
  Resolver2* resolver = NULL;
  void* function = NULL;
  first("cuGetProcAddress", (void**)&resolver, 12000, 0, NULL);
  resolver(name, &function, 12000, 0, NULL);
  return function;
}

// Those that a test calls while the loader is locked must be ready before.
static Allocate* allocate;
static int (*release)(void*);

__attribute__((constructor)) static void Connect(void) {
  allocate = Fetch("cuMemAlloc");
  release = Fetch("cuMemFree");
}

int cudaMalloc(void** out, size_t bytes) {
  printf(NAME ": cudaMalloc %zu\n", bytes);
  return allocate(out, bytes);
}

int cudaFree(void* block) { return release(block); }

int cudaGetLastError(void) { return 0; }

#if MAJOR == 11
int cudaGraphInstantiate(void** out, void* graph, void* node, const char* log, size_t size) {
  printf(NAME ": cudaGraphInstantiate %d %s %zu\n", node == NULL, log, size);
  *out = graph;
  return 0;
}
#endif

// cuDNN's names begin as the driver's do.
size_t cudnnGetVersion(void) { return 90100; }

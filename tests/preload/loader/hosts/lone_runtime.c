// A runtime that needs no driver, and whose GPU has faulted by the time of a free.

#include "host.h"

int cudaMalloc(void** out, size_t bytes) {
  *out = (void*)(bytes << 20);
  return 0;
}

int cudaFree(void* block) { return block == NULL ? kIllegalAddress : 0; }

// Stands in for libamdhip64.so, which has no driver beneath it that we could watch.

#include "host.h"

int hipInit(unsigned flags) { return flags == 0 ? 0 : kInvalidValue; }

int hipMalloc(void** out, size_t bytes) {
  printf("hip: hipMalloc %zu\n", bytes);
  *out = (void*)(bytes << 20);
  return 0;
}

// Goes through the library's own global offset table.
int hipWarmUp(void) { return Take(hipMalloc, 99) == NULL; }

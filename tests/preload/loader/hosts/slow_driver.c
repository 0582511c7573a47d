// A driver whose constructor calls the program back before the driver is fit for use.

#include "host.h"

void WhileTheDriverLoads(void);

static int ready;

__attribute__((constructor)) static void Construct(void) {
  WhileTheDriverLoads();
  ready = 1;
}

int cuCtxGetCurrent(void** context) {
  if (!ready) abort();
  *context = NULL;
  return 0;
}

int cuCtxGetDevice(int* device) { return *device = 0; }

// A library that calls ALLOCATE, and may call RELEASE and LAUNCH, of whatever it is linked to.

#include "host.h"

void* PluginAllocate(size_t bytes) {
  void* block = NULL;
  const int status = ALLOCATE(&block, bytes);
  return status == 0 ? block : NULL;
}

#ifdef RELEASE
void PluginFree(void* block) {
  if (RELEASE(block) != 0) puts("freeing failed");
}
#endif

#ifdef LAUNCH
void PluginLaunch(void) {
  if (LAUNCH("in_plugin", 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL) != 0) puts("launching failed");
}
#endif

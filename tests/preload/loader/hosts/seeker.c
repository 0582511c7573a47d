// A library that links no vendor, and asks the loader from where it stands.

#include "host.h"

// Something for RTLD_NEXT to pass over.
int rand(void) { return -1; }

void Seek(void) {
  int (*next)(void) = Need(dlsym(RTLD_NEXT, "rand"));
  printf("next is %s\n", next() < 0 ? "our own" : "libc's");
  Allocate* allocate = dlsym(RTLD_DEFAULT, "cuMemAlloc_v2");
  Tell("cuMemAlloc_v2", allocate);
  if (allocate != NULL) Take(allocate, 7);
}

void SeekNext(void) { Take(Need(dlsym(RTLD_NEXT, "cuMemAlloc_v2")), 8); }

void OpenNeighbours(void) {
  Tell("by $ORIGIN", dlopen("$ORIGIN/libplugin12.so", RTLD_NOW));
  Tell("by search path", dlopen("libplugin13.so", RTLD_NOW));
}

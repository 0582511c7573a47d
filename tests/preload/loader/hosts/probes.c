// Asks for GPU functions in every way, with the library in argv[1] loaded locally, if there is one.

#include <errno.h>

#include "host.h"

#pragma weak cudaMalloc
#pragma weak hipMalloc

int main(int argc, char** argv) {
  if (argc > 1) Open(argv[1]);
  void* const handles[] = {RTLD_DEFAULT, RTLD_NEXT, Open(NULL), Open("libm.so.6")};
  const char* const names[] = {"cuMemAlloc_v2", "cuGetProcAddress", "cuInit",  "cudaMalloc",
                               "hipMalloc",     "cudnnCreate",      "cuserid", "cu"};
  for (size_t handle = 0; handle < sizeof handles / sizeof *handles; ++handle) {
    for (size_t name = 0; name < sizeof names / sizeof *names; ++name) {
      errno = EDOM;
      const void* found = dlsym(handles[handle], names[name]);
      if (errno != EDOM) puts("errno changed");
      Tell(names[name], found);
    }
  }
  printf("weak: %d %d\n", cudaMalloc != NULL, hipMalloc != NULL);
  return 0;
}

// Makes its first GPU calls between a failure of the loader and the use of its message.

#include <errno.h>

#include "host.h"

int main(int argc, char** argv) {
  void* (*allocate)(size_t) = Need(dlsym(Open("libplugin12.so"), "PluginAllocate"));
  const char* state = argc > 1 ? argv[1] : "";
  puts(state);
  if (!Is(state, "none") && dlopen("libnowhere.so", RTLD_NOW) != NULL) return 1;
  const char* message = Is(state, "read") ? dlerror() : NULL;
  errno = EDOM;
  allocate(1);
  allocate(2);
  printf("errno %s\n", errno == EDOM ? "kept" : "changed");
  if (Is(state, "superseded")) Need(dlsym(RTLD_DEFAULT, "puts"));
  if (message == NULL) message = dlerror();
  puts(message != NULL ? message : "no error");
  puts(dlerror() != NULL ? "an error again" : "then no error");
  return 0;
}

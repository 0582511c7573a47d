// Does what its arguments say, each to the library that was last opened or chosen.

#include <signal.h>

#include "host.h"

static int ModeOf(const char* step) {
  if (Is(step, "local")) return RTLD_NOW;
  if (Is(step, "lazy")) return RTLD_LAZY;
  if (Is(step, "global")) return RTLD_NOW | RTLD_GLOBAL;
  if (Is(step, "deep")) return RTLD_NOW | RTLD_DEEPBIND;
  if (Is(step, "deep-lazy")) return RTLD_LAZY | RTLD_DEEPBIND;
  return 0;
}

int main(int argc, char** argv) {
  void* library = NULL;
  void* block = NULL;
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (int i = 1; i < argc; ++i) {
    const char* step = argv[i];
    if (ModeOf(step) != 0) {
      library = Need(dlopen(argv[++i], ModeOf(step)));
    } else if (Is(step, "close")) {
      printf("closed: %d\n", dlclose(library));
    } else if (Is(step, "loaded?")) {
      printf("loaded: %d\n", dlopen(argv[++i], RTLD_NOW | RTLD_NOLOAD) != NULL);
    } else if (Is(step, "allocate")) {
      void* (*allocate)(size_t) = Need(dlsym(library, "PluginAllocate"));
      block = allocate(strtoul(argv[++i], NULL, 10));
    } else if (Is(step, "free")) {
      ((void (*)(void*))Need(dlsym(library, "PluginFree")))(block);
    } else if (Is(step, "call")) {
      ((void (*)(void))Need(dlsym(library, argv[++i])))();
    } else if (Is(step, "find")) {
      ++i;
      Tell(argv[i], dlsym(library, argv[i]));
    } else if (Is(step, "fetch") || Is(step, "again")) {
      static Allocate* allocate;
      if (Is(step, "fetch")) allocate = Need(dlsym(library, argv[++i]));
      block = Take(allocate, strtoul(argv[++i], NULL, 10));
    } else if (Is(step, "launch")) {
      Start(Need(dlsym(library, argv[++i])), "in_host");
    } else if (Is(step, "sync")) {
      printf("sync: %d\n", ((int (*)(void))Need(dlsym(library, "cuCtxSynchronize")))());
    } else if (Is(step, "die")) {
      raise(SIGKILL);
    } else {
      return 2;
    }
  }
  return 0;
}

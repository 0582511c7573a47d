/* Usage: needs_newer_libstdcxx LIBRARY
   Like conda's Python, it has no C++ runtime until a library brings its own by RPATH. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  void* library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
  Dl_info runtime;
  if (library == NULL || !dladdr(dlsym(library, "_ZSt9terminatev"), &runtime)) {
    puts(dlerror());
    return 1;
  }
  puts(runtime.dli_fname);

  int (*allocate)(void**, size_t) = dlsym(dlopen("libcudart.so.13", RTLD_NOW), "cudaMalloc");
  void* block = NULL;
  printf("%d\n", allocate(&block, (size_t)1 << 50));
  return 0;
}

// Looks for a GPU as a program with a CPU fallback does.
#include <dlfcn.h>

#include <cstdio>
#include <initializer_list>

int main() {
  for (const char* name : {"cuInit", "cuMemAlloc_v2", "cudaMalloc", "hipMalloc"}) {
    printf("%s %s\n", name, dlsym(RTLD_DEFAULT, name) != nullptr ? "found" : "absent");
  }
  if (dlopen("libcuda.so.1", RTLD_NOW) == nullptr) puts(dlerror());
}

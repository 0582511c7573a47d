// Uses the driver's resolver in the way that argv[1] names.

#include "host.h"

static void* Fetch(Resolver2* resolver, const char* name, int version, uint64_t flags) {
  static char untouched;
  void* found = &untouched;
  int result = -1;
  const int status = resolver(name, &found, version, flags, &result);
  printf("%s %d: status %d, result %d, %s\n", name, version, status, result,
         found == &untouched ? "untouched"
         : found == NULL     ? "null"
                             : "found");
  return found;
}

static void ThroughItself(void) {
  Resolver2* resolver = cuGetProcAddress_v2;
  for (int i = 0; i < 10; ++i) resolver = Fetch(resolver, "cuGetProcAddress", 12000, 0);
  Take(Fetch(resolver, "cuMemAlloc", 12000, 0), 1);
  Resolver* older = Fetch(resolver, "cuGetProcAddress", 11030, 0);
  Allocate* allocate = NULL;
  older("cuMemAlloc", (void**)&allocate, 11030, 0);
  Take(allocate, 2);
}

static void EachVariant(void) {
  int (*sync)(void) = Fetch(cuGetProcAddress_v2, "cuCtxSynchronize", 2000, 0);
  int (*sync2)(void*) = Fetch(cuGetProcAddress_v2, "cuCtxSynchronize", 13000, 0);
  printf("sync %d\n", sync());
  printf("sync %d\n", sync2(&sync));
  Launch* launches[kPerThreadFlag + 1];
  for (int flags = 0; flags <= kPerThreadFlag; ++flags) {
    launches[flags] = Fetch(cuGetProcAddress_v2, "cuLaunchKernel", 7000, flags);
  }
  for (int flags = 0; flags <= kPerThreadFlag; ++flags) Start(launches[flags], "kernel");
}

int main(int argc, char** argv) {
  const char* way = argc > 1 ? argv[1] : "";
  if (Is(way, "itself")) ThroughItself();
  if (Is(way, "variants")) EachVariant();
  if (Is(way, "future")) {
    Fetch(cuGetProcAddress_v2, "cuMemAlloc", 99000, 0);
    Start(Fetch(cuGetProcAddress_v2, "cuLaunchKernel", kDriverVersion, 0), "kernel");
  }
  if (Is(way, "lacking")) {
    Fetch(cuGetProcAddress_v2, "", 0, 0);
    Fetch(cuGetProcAddress_v2, "cuMemAllocAsync", 12000, 0);
    Tell("by default", dlsym(RTLD_DEFAULT, "cuMemAllocAsync"));
    Tell("by handle", dlsym(Open("libcuda.so.1"), "cuMemAllocAsync"));
  }
  if (Is(way, "own")) {
    int (*finds_itself)(void) = Need(dlsym(RTLD_DEFAULT, "FindsItself"));
    printf("finds itself: %d\n", finds_itself());
  }
  Take(cuMemAlloc_v2, 9);
  return 0;
}

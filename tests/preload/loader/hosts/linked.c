// Is linked to every vendor, and calls each directly and through RTLD_NEXT.

#include "host.h"

int cudaGraphInstantiate(void** out, void* graph, void* node, const char* log, size_t size);
void Seek(void);

int main(int argc, char** argv) {
  const char* way = argc > 1 ? argv[1] : "";
  if (Is(way, "next")) {
    Take(Need(dlsym(RTLD_NEXT, "cudaMalloc")), 1);
    Take(Need(dlsym(RTLD_NEXT, "cuMemAlloc_v2")), 2);
    Take(Need(dlsym(RTLD_NEXT, "hipMalloc")), 3);
    Seek();
    return 0;
  }
  Take(cudaMalloc, 1);
  Take(cuMemAlloc_v2, 2);
  Take(hipMalloc, 3);
  void* graph = NULL;
  return Is(way, "graph") ? cudaGraphInstantiate(&graph, &graph, NULL, "log", 5) : 0;
}

// A library that allocates while dlopen holds the loader's lock: itself, or on a thread that it
// waits for.

#include <pthread.h>

#include "host.h"

static void* Work(void* unused) {
  Take(cudaMalloc, 1);
  Take(cuMemAlloc_v2, 2);
  return unused;
}

__attribute__((constructor)) static void Construct(void) {
  pthread_t thread;
  if (getenv("ON_A_THREAD") == NULL) {
    Work(NULL);
  } else if (pthread_create(&thread, NULL, Work, NULL) == 0) {
    pthread_join(thread, NULL);
  }
}

__attribute__((destructor)) static void Destruct(void) { Take(cudaMalloc, 3); }

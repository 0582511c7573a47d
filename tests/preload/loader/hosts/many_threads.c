// Eight threads fetch and call one function over and over, while libraries come and go.

#include <pthread.h>

#include "host.h"

enum { kThreads = 8, kRounds = 50 };

static Allocate* answers[kThreads];

static void* Work(void* slot) {
  Allocate** answer = slot;
  for (int round = 0; round < kRounds; ++round) {
    Allocate* found = Need(dlsym(Open("libcuda.so.1"), "cuMemAlloc_v2"));
    if (dlerror() != NULL || (round > 0 && found != *answer)) exit(3);
    *answer = found;
    Take(found, 1);
    void* plugin = Open(round % 2 != 0 ? "libplugin12.so" : "libplugin13.so");
    dlclose(plugin);
    if (dlsym(RTLD_DEFAULT, "cuLaunchKernel") != NULL || dlerror() == NULL) exit(4);
  }
  return NULL;
}

int main(void) {
  pthread_t threads[kThreads];
  for (int i = 0; i < kThreads; ++i) pthread_create(&threads[i], NULL, Work, &answers[i]);
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
  for (int i = 0; i < kThreads; ++i) {
    if (answers[i] != answers[0]) return 5;
  }
  return 0;
}

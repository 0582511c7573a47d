// Calls a runtime that has yet to load its driver, on a thread that the driver's constructor waits
// for. That thread has a dlerror pending.

#include <pthread.h>
#include <semaphore.h>

#include "host.h"

static sem_t failed, loading, called;

static void* Call(void* unused) {
  if (dlopen("libnowhere.so", RTLD_NOW) != NULL) abort();
  sem_post(&failed);
  sem_wait(&loading);
  Take(cudaMalloc, 1);
  printf("%d\n", cudaFree(NULL));
  printf("%s\n", dlerror());
  sem_post(&called);
  return unused;
}

void WhileTheDriverLoads(void) {
  sem_post(&loading);
  sem_wait(&called);
}

int main(void) {
  pthread_t thread;
  sem_init(&failed, 0, 0);
  sem_init(&loading, 0, 0);
  sem_init(&called, 0, 0);
  pthread_create(&thread, NULL, Call, NULL);
  sem_wait(&failed);
  Open("libslow_driver.so");
  return pthread_join(thread, NULL);
}

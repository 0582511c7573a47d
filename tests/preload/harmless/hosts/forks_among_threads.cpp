// Eight threads make calls while the main one forks 1,000 times. Every 20th child makes calls too.
#include <sched.h>

#include <atomic>

#include "gpu_work.h"

namespace {

std::atomic<bool> done;

void* Call(void*) {
  while (!done) {
    Work();
    sched_yield();
  }
  return nullptr;
}

}  // namespace

int main() {
  Work();
  pthread_t threads[8];
  for (pthread_t& thread : threads) pthread_create(&thread, nullptr, Call, nullptr);
  int healthy = 0;
  for (int round = 0; round < 50; ++round) {
    pid_t children[20];
    for (pid_t& child : children) {
      child = fork();
      if (child != 0) continue;
      if (&child != children) _exit(0);
      const gpuguard::sim::ForeignKernel kernel("in_child");
      _exit(kernel.Launch() == cudaErrorInitializationError ? 0 : 1);
    }
    for (const pid_t child : children) healthy += StatusOf(child) == 0 ? 1 : 0;
  }
  done = true;
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
  printf("%d healthy children\n", healthy);
}

// One thread registers kernels without a pause. Each child launches one that was there before.
#include <atomic>
#include <thread>

#include "gpu_work.h"

int main() {
  const gpuguard::sim::ForeignKernel kernel("registered_first");
  std::atomic<bool> done = false;
  std::thread other([&] {
    while (!done) const gpuguard::sim::ForeignKernel passing("passing");
  });
  int healthy = 0;
  for (int round = 0; round < 60; ++round) {
    const pid_t child = fork();
    if (child == 0) _exit(kernel.Launch());
    healthy += StatusOf(child) == 0 ? 1 : 0;
  }
  done = true;
  other.join();
  printf("%d healthy children\n", healthy);
}

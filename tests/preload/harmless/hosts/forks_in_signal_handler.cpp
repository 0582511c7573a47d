// The signal comes while the preload reads the clock, and the child returns to that place too.
#include <sys/syscall.h>

#include <array>
#include <csignal>
#include <ctime>

#include "gpu_work.h"

namespace {

thread_local bool armed;
volatile sig_atomic_t child;

void Interrupt() {
  if (!armed) return;
  armed = false;
  raise(SIGUSR1);
}

}  // namespace

extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  Interrupt();
  return static_cast<int>(syscall(SYS_clock_gettime, clock, time));
}

// The last launch comes when the log's rings have gone round many times.
int main() {
  using Large = std::array<char, 1024>;
  constexpr int kLaunches = 500;
  const gpuguard::sim::ForeignKernel kernel("healthy", gpuguard::sim::Parameters<Large>());
  signal(SIGUSR1, [](int) { child = fork(); });
  for (int launch = 1; launch <= kLaunches; ++launch) {
    // With no branch, the compiler keeps one call site. After a pause, the preload asks the time.
    const volatile bool last = launch == kLaunches;
    usleep(5000 * last);
    armed = last;
    kernel.LaunchWith(nullptr, Large());
    Interrupt();
  }
  if (child == 0) _exit(0);
  printf("child %d\n", StatusOf(child));
  return cudaDeviceSynchronize();
}

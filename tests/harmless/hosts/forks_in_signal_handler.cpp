// The signal comes while the preload reads the clock, and the child returns to that place too.
#include <sys/syscall.h>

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

int main() {
  Work();
  signal(SIGUSR1, [](int) { child = fork(); });
  armed = true;
  cudaPeekAtLastError();
  Interrupt();
  if (child == 0) _exit(0);
  printf("child %d\n", StatusOf(child));
}

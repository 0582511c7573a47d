// Most of the signals land in the preload's own code, some while it holds a lock.
#include <sys/time.h>

#include <csignal>

#include "gpu_work.h"

namespace {

volatile sig_atomic_t handled;

void ArmTimer() {
  const itimerval soon = {{}, {0, 50}};
  setitimer(ITIMER_REAL, &soon, nullptr);
}

// The one kind of call that the simulator answers without a lock.
void OnAlarm(int) {
  cudaPeekAtLastError();
  handled = handled + 1;
  if (handled < 2000) ArmTimer();
}

}  // namespace

int main() {
  Work();
  cudaPeekAtLastError();
  struct sigaction action {};
  action.sa_handler = OnAlarm;
  sigaction(SIGALRM, &action, nullptr);
  ArmTimer();
  int status = 0;
  while (handled < 2000) status |= cudaSetDevice(0) | cudaPeekAtLastError();
  printf("%d %d\n", status, Work());
}

// Usage: dies_before_its_child fork|clone
// The child lives for as long as the file LIFELINE does.
#include <sys/syscall.h>

#include <csignal>

#include "gpu_work.h"

int main(int, char** argv) {
  const char* lifeline = getenv("LIFELINE");
  int started[2];
  if (lifeline == nullptr || pipe(started) != 0 || Work() != 0) return 1;
  if ((Is(argv[1], "clone") ? syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork()) == 0) {
    close(started[1]);
    while (access(lifeline, F_OK) == 0) usleep(10'000);
    _exit(0);
  }
  close(started[1]);
  char byte = 0;
  if (read(started[0], &byte, 1) == 0) raise(SIGKILL);
  return 1;
}

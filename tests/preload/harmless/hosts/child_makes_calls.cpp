// Usage: child_makes_calls fork|clone
// The parent ends behind glibc's back, so only the child could mark its log as exited.
#include <sys/syscall.h>

#include <csignal>

#include "gpu_work.h"

int main(int, char** argv) {
  setvbuf(stdout, nullptr, _IONBF, 0);
  printf("parent %d\n", cudaFree(nullptr));
  // The bare system call runs no fork handler, as _Fork does not.
  const auto child =
      Is(argv[1], "clone") ? static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) : fork();
  if (child == 0) {
    printf("child %d\n", cudaDeviceSynchronize());
    return 0;
  }
  printf("waited %d\n", StatusOf(child));
  printf("parent %d\n", cudaFree(nullptr));
  syscall(SYS_exit_group, 0);
}

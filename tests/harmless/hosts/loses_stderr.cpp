// Usage: loses_stderr closed|broken|reused|redirected|never-had
#include <sys/mman.h>

#include <csignal>

#include "gpu_work.h"

int main(int, char** argv) {
  signal(SIGPIPE, SIG_DFL);
  int ends[2];
  if (Is(argv[1], "broken") && pipe(ends) == 0) {
    close(ends[0]);
    dup2(ends[1], STDERR_FILENO);
  } else if (Is(argv[1], "redirected")) {
    dup2(memfd_create("messages", MFD_CLOEXEC), STDERR_FILENO);
  } else {
    close(STDERR_FILENO);
    if (Is(argv[1], "reused")) memfd_create("data", MFD_CLOEXEC);
    if (Is(argv[1], "never-had")) memfd_create("data", 0);
  }
  WorkAndFail();
  puts(lseek(STDERR_FILENO, 0, SEEK_END) > 0 ? "written to" : "untouched");
}

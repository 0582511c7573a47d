// Prints what a library could leave behind in a process, after work and after failures.
#include <dirent.h>
#include <sys/stat.h>

#include <csignal>

#include "gpu_work.h"

namespace {

int Entries(const char* path) {
  DIR* folder = opendir(path);
  int count = 0;
  while (readdir(folder) != nullptr) ++count;
  closedir(folder);
  return count;
}

void Show() {
  printf("threads %d, descriptors %d\n", Entries("/proc/self/task"), Entries("/proc/self/fd"));
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_DFL) printf("signal %d has an action\n", number);
    if (sigismember(&blocked, number) == 1) printf("signal %d is blocked\n", number);
  }
  stack_t stack{};
  sigaltstack(nullptr, &stack);
  printf("signal stack %zu, umask %o\n", stack.ss_size, umask(022));
}

}  // namespace

int main() {
  Work();
  Show();
  WorkAndFail();
  Show();
}

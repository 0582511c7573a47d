// Uses a protected page as a garbage collector does, with a handler on a stack of its own.
#include <sys/mman.h>

#include <csignal>

#include "gpu_work.h"

namespace {

char handler_stack[1 << 16];
void* page;
volatile sig_atomic_t faults;

void OnSegv(int, siginfo_t* info, void*) {
  if (info->si_addr != page) _exit(3);
  faults = faults + 1;
  cudaPeekAtLastError();
  mprotect(page, 1, PROT_READ | PROT_WRITE);
}

void Touch() {
  mprotect(page, 1, PROT_NONE);
  *static_cast<volatile char*>(page) = 1;
}

}  // namespace

int main() {
  page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const stack_t stack = {handler_stack, 0, sizeof handler_stack};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_sigaction = OnSegv;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &action, nullptr);

  Touch();
  WorkAndFail();
  Touch();
  printf("%d faults\n", faults);
  fflush(stdout);
  signal(SIGSEGV, SIG_DFL);
  Touch();
}

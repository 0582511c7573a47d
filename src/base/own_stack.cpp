#include "base/own_stack.h"

#include <sys/mman.h>

#include <exception>
#include <new>

// Not swapcontext: sanitizers in the host intercept it and print a warning.
extern "C" void gpuguard_call_on_stack(void* argument, void (*function)(void*), void* top);

#if defined(__x86_64__)
#define SWITCH_STACK                                             \
  "push %rbp\n .cfi_def_cfa_offset 16\n .cfi_offset %rbp, -16\n" \
  "mov %rsp, %rbp\n .cfi_def_cfa_register %rbp\n"                \
  "mov %rdx, %rsp\n call *%rsi\n leave\n .cfi_def_cfa %rsp, 8\n ret\n"
#elif defined(__aarch64__)
#define SWITCH_STACK                                                                               \
  "stp x29, x30, [sp, -16]!\n .cfi_def_cfa_offset 16\n .cfi_offset 29, -16\n .cfi_offset 30, -8\n" \
  "mov x29, sp\n .cfi_def_cfa_register 29\n"                                                       \
  "mov sp, x2\n blr x1\n mov sp, x29\n ldp x29, x30, [sp], 16\n .cfi_def_cfa 31, 0\n ret\n"
#else
#error "gpuguard supports x86-64 and aarch64"
#endif

asm(".pushsection .text\n .p2align 4\n"
    ".globl gpuguard_call_on_stack\n .hidden gpuguard_call_on_stack\n"
    ".type gpuguard_call_on_stack, %function\n"
    "gpuguard_call_on_stack: .cfi_startproc\n" SWITCH_STACK
    ".cfi_endproc\n .size gpuguard_call_on_stack, . - gpuguard_call_on_stack\n .popsection");

namespace gpuguard {

void RunOnOwnStack(size_t size, const std::function<void()>& work) {
  constexpr size_t kGuard = size_t{64} << 10;
  size = (size + 2 * kGuard - 1) & -kGuard;
  auto* stack =
      static_cast<char*>(mmap(nullptr, size, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0));
  if (stack == MAP_FAILED) throw std::bad_alloc();
  mprotect(stack, kGuard, PROT_NONE);

  struct Job {
    const std::function<void()>& work;
    std::exception_ptr error;
  } job{work, nullptr};
  gpuguard_call_on_stack(
      &job,
      [](void* argument) {
        Job& job = *static_cast<Job*>(argument);
        try {
          job.work();
        } catch (...) {
          job.error = std::current_exception();
        }
      },
      stack + size);
  munmap(stack, size);
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace gpuguard

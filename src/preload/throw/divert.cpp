#include "preload/throw/divert.h"

#include <utility>

namespace gpuguard::unwind {
namespace {

// Two words, which both conventions return in two registers.
struct Diversion {
  uintptr_t return_address;
  int (*then)(int);
};

[[gnu::tls_model("initial-exec")]] constinit thread_local Diversion pending{};

#if defined(__x86_64__)
#define LANDING                                                             \
  ".cfi_undefined %rip\n nop\n gpuguard_landing:\n push %rax\n push %rax\n" \
  "call gpuguard_take_diversion\n mov %rax, 8(%rsp)\n pop %rdi\n jmp *%rdx\n"

// Without a shadow stack, this instruction does nothing.
bool HasShadowStack() {
  uintptr_t pointer = 0;
  asm volatile("rdsspq %0" : "+r"(pointer));
  return pointer != 0;
}

uintptr_t SlotOf(const Frame& /*callee*/, const Frame& caller) { return caller.stack - 8; }
#elif defined(__aarch64__)
#define LANDING                                                        \
  ".cfi_undefined 30\n nop\n gpuguard_landing:\n str x0, [sp, -16]!\n" \
  "bl gpuguard_take_diversion\n mov x30, x0\n mov x16, x1\n ldr x0, [sp], 16\n br x16\n"

// chkfeat clears the bit if the guarded control stack is on, and is a no-op on older processors.
bool HasShadowStack() {
  uintptr_t off = 0;
  asm volatile("mov x16, 1\n hint 40\n mov %0, x16" : "=r"(off) : : "x16");
  return off == 0;
}

// In the frame record, which x29 points to.
uintptr_t SlotOf(const Frame& callee, const Frame& /*caller*/) { return callee.saved.back() + 8; }
#endif

}  // namespace

asm(".pushsection .text\n .p2align 4\n .globl gpuguard_landing\n .hidden gpuguard_landing\n"
    ".cfi_startproc\n" LANDING ".cfi_endproc\n .popsection");

extern "C" {
[[gnu::visibility("hidden")]] void gpuguard_landing();
[[gnu::visibility("hidden"), gnu::used]] Diversion gpuguard_take_diversion() {
  return std::exchange(pending, {});
}
}

uintptr_t* FindReturnSlot(const Frame& callee, const Frame& caller) {
  const uintptr_t place = SlotOf(callee, caller);
  if (pending.then != nullptr || HasShadowStack() || place < callee.stack ||
      place >= caller.stack) {
    return nullptr;
  }
  auto* slot = reinterpret_cast<uintptr_t*>(place);
  return *slot == caller.address ? slot : nullptr;
}

void DivertReturn(uintptr_t* slot, int (*then)(int)) {
  pending = {std::exchange(*slot, reinterpret_cast<uintptr_t>(&gpuguard_landing)), then};
}

}  // namespace gpuguard::unwind

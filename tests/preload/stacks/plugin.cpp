// Built twice, with the same code addresses and different frames. If the second is unwound by the
// rules of the first, the walk goes through a wild frame pointer.
#if defined(__x86_64__)
#if FRAME_POINTER
#define SET_FRAME "mov %rsp, %rbp; .cfi_def_cfa_register %rbp; .nops 2"
#else
#define SET_FRAME "mov $0x100, %ebp"
#endif
asm(".text; .globl CallBack; .type CallBack, @function; CallBack: .cfi_startproc;"
    "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16;" SET_FRAME
    "; call *%rdi; pop %rbp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc; .size CallBack, .-CallBack");
#else
#if FRAME_POINTER
#define SET_FRAME "mov x29, sp; .cfi_def_cfa_register x29"
#else
#define SET_FRAME "mov x29, 0x100"
#endif
asm(".text; .globl CallBack; .type CallBack, %function; CallBack: .cfi_startproc;"
    "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, "
    "-8;" SET_FRAME
    "; blr x0; ldp x29, x30, [sp], 16; .cfi_def_cfa sp, 0; ret; .cfi_endproc;"
    ".size CallBack, .-CallBack");
#endif

extern "C" __attribute__((weak)) void PluginIsLoading();

__attribute__((constructor)) static void Announce() {
  if (PluginIsLoading != nullptr) PluginIsLoading();
}

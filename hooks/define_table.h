// Defines the hooks of the table TABLE, and the function TABLE_ROWS that lists them.

#include "hooks/intercept.h"
#include "hooks/table.h"

// clang-format off
// A template cannot have a C name, so each export is a jump to one.
#if defined(__x86_64__)
#define JUMP_THROUGH(pointer) "endbr64\n jmp *" pointer "(%rip)\n"
#elif defined(__aarch64__)
#define JUMP_THROUGH(pointer) \
  "hint 34\n adrp x16, " pointer "\n ldr x16, [x16, :lo12:" pointer "]\n br x16\n"
#endif

#define DEFINE_STUB(symbol, pointer)                                                      \
  ".pushsection .text\n .p2align 4\n .globl " symbol "\n .type " symbol ", %function\n" \
  symbol ": .cfi_startproc\n" JUMP_THROUGH(pointer) ".cfi_endproc\n"                     \
  ".size " symbol ", . - " symbol "\n .popsection\n"

// A versioned export is never the default version: dlsym and weak references must not find it.
#define DEFINE_EXPORT(index, version, id, symbol)                                              \
  static constinit Export export_##id##_##index{&row_##id, version};                           \
  extern "C" [[gnu::visibility("hidden"), gnu::used]] const auto gpuguard_entry_##id##_##index = \
      &Entry_##id::Exported<export_##id##_##index>;                                  \
  asm(".ifb " version "\n" DEFINE_STUB(#symbol, "gpuguard_entry_" #id "_" #index) ".else\n"    \
      DEFINE_STUB("gpuguard_hook_" #id "_" #index, "gpuguard_entry_" #id "_" #index)           \
      ".symver gpuguard_hook_" #id "_" #index ", " #symbol "@" version "\n .endif");

#define VERSION_NAME(index, version, ...) version,
#define WITH_DESCRIBER(...) ([[maybe_unused]] Describer call __VA_OPT__(, ) __VA_ARGS__)

#define DEFINE_HOOK(id, symbol, versions, per_thread, op, parameters, ...)          \
  static void Describe_##id WITH_DESCRIBER parameters { __VA_ARGS__; }              \
  using Entry_##id = Entry<Describe_##id, Traits{Op::op, Vendor::TABLE_VENDOR, (sizeof #__VA_ARGS__ > 1)}>; \
  static constinit Row row_##id{{#symbol, Op::op, Vendor::TABLE_VENDOR, Layer::TABLE_LAYER, per_thread}, \
                                {versions(VERSION_NAME, )},                         \
                                &Entry_##id::Thunks<row_##id>,            \
                                &Entry_##id::Relinked<row_##id>}; \
  versions(DEFINE_EXPORT, id, symbol)

#define LIST_HOOK(id, ...) &row_##id,
// clang-format on

namespace gpuguard::hooks {

using enum log::Memory;

#define HOOK DEFINE_HOOK
#include TABLE
#undef HOOK

std::span<Row* const> TABLE_ROWS() {
  static constexpr Row* kRows[] = {
#define HOOK LIST_HOOK
#include TABLE
#undef HOOK
  };
  return kRows;
}

}  // namespace gpuguard::hooks

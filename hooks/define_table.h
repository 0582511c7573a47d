// Defines the hooks of the table TABLE, and the function TABLE_ROWS that lists them.

#include "hooks/intercept.h"
#include "hooks/table.h"

// clang-format off
// A template cannot have a C name, so each export is an alias of one.
#if defined(__aarch64__)
#define SYMBOL_OPERAND "S"
#else
#define SYMBOL_OPERAND "i"
#endif

// A versioned export is never the default version: dlsym and weak references must not find it.
#define DEFINE_EXPORT(index, version, id, symbol)                                      \
  static constinit Bindings bindings_##id##_##index;                                   \
  static constexpr Export export_##id##_##index{#symbol, version, &bindings_##id##_##index}; \
  [[gnu::used]] static void Alias_##id##_##index() {                                   \
    asm(".ifb " version "\n .globl " #symbol "\n .set " #symbol ", %c0\n .else\n"      \
        ".globl gpuguard_hook_" #id "_" #index "\n .set gpuguard_hook_" #id "_" #index ", %c0\n" \
        ".symver gpuguard_hook_" #id "_" #index ", " #symbol "@" version "\n .endif"   \
        : : SYMBOL_OPERAND(&Entry_##id::Exported<export_##id##_##index>));             \
  }

#define VERSION_NAME(index, version, ...) version,
#define WITH_DESCRIBER(...) ([[maybe_unused]] Describer call __VA_OPT__(, ) __VA_ARGS__)

#define DEFINE_HOOK(id, symbol, versions, per_thread, op, parameters, ...)                  \
  static void Describe_##id WITH_DESCRIBER parameters { __VA_ARGS__; }                      \
  static constexpr Api api_##id{Op::op, Vendor::TABLE_VENDOR, Layer::TABLE_LAYER, per_thread, #symbol}; \
  using Entry_##id = Entry<api_##id, Describe_##id, (sizeof #__VA_ARGS__ > 1)>;             \
  versions(DEFINE_EXPORT, id, symbol)

#define LIST_HOOK(id, symbol, versions, ...) \
  {api_##id, [] { return Entry_##id::Entries({versions(VERSION_NAME, )}); }},
// clang-format on

namespace gpuguard::hooks {

using enum log::Memory;

#define HOOK DEFINE_HOOK
#include TABLE
#undef HOOK

std::span<const Row> TABLE_ROWS() {
  static constexpr Row kRows[] = {
#define HOOK LIST_HOOK
#include TABLE
#undef HOOK
  };
  return kRows;
}

}  // namespace gpuguard::hooks

#pragma once

#include "hooks/provider.h"

// Opens the definition of a hook that no table can hold, since it records no call or returns no
// status. Like the others, it is never the default version of its symbol.
#define SIDE_HOOK(result, name, version)                                   \
  static constinit Bindings bindings_##name;                               \
  static constexpr Export export_##name{#name, version, &bindings_##name}; \
  asm(".symver gpuguard_hook_" #name ", " #name "@" version);              \
  extern "C" [[gnu::visibility("default")]] result gpuguard_hook_##name

// These two are for the body of such a hook.
#define CALLER() reinterpret_cast<uintptr_t>(__builtin_return_address(0))
#define REAL(name) \
  reinterpret_cast<decltype(&gpuguard_hook_##name)>(Resolve(export_##name, CALLER()))

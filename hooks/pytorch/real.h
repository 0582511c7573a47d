#pragma once

#include "hooks/provider.h"

// PyTorch's libraries call some of each other's functions through the PLT, by names that spell out
// their parameters. A release that changes one is therefore simply not hooked.

// Opens the definition of a hook for the function with that mangled name. Its version is not the
// default one, so dlsym and the linker pass over it.
#define PYTORCH_HOOK(result, name, mangled, parameters)                 \
  static constinit Bindings bindings_##name;                            \
  static constexpr Export export_##name{mangled, "", &bindings_##name}; \
  asm(".symver gpuguard_hook_" #name ", " mangled "@GPUGUARD_0");       \
  extern "C" [[gnu::visibility("default")]] result gpuguard_hook_##name parameters

// In the body of such a hook: what its caller would have reached without us. Python loads
// PyTorch's libraries locally, where RTLD_NEXT does not look.
#define PYTORCH_REAL(name)                           \
  reinterpret_cast<decltype(&gpuguard_hook_##name)>( \
      RealFunction(export_##name, __builtin_return_address(0)))

namespace gpuguard::hooks {

inline void* RealFunction(const Export& symbol, const void* caller) noexcept {
  const auto address = reinterpret_cast<uintptr_t>(caller);
  void* known = Recall(*symbol.bindings, address);
  return known != nullptr ? known : Resolve(symbol, address);
}

}  // namespace gpuguard::hooks

#pragma once

#include <cstdint>

#include "base/loader.h"
#include "hooks/row.h"

// Finds the function that a caller would have reached without us.
namespace gpuguard::hooks {

// Null if Resolve has yet to look.
inline void* Recall(const Bindings& bindings, uintptr_t caller) noexcept {
  for (const Binding* known = bindings; known != nullptr; known = known->next) {
    if (known->begin <= caller && caller < known->end && known->unloads >= UnloadCount())
        [[likely]] {
      return known->real;
    }
  }
  return nullptr;
}
// Null if no loaded library defines it.
void* Resolve(const Export& symbol, uintptr_t caller) noexcept;

// Where `caller` looks once the global scope has nothing.
void* InLocalScope(const char* name, const char* version, uintptr_t caller);
// In the first library after ours that has it.
void* InAnyLibrary(const char* name, const char* version);

}  // namespace gpuguard::hooks

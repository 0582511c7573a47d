#pragma once

#include <cstdint>

#include "hooks/row.h"

// Finds the function that a caller would have reached without us.
namespace gpuguard::hooks {

// Null if no loaded library defines it.
void* Resolve(Export& symbol, uintptr_t caller) noexcept;

// The global scope after us, then the caller's own dependencies. Disturbs dlerror.
void* AsCallerSees(const char* name, const char* version, uintptr_t caller);
// Disturbs dlerror.
void* InAnyLibrary(const char* name, const char* version);

}  // namespace gpuguard::hooks

#pragma once

#include <cstdint>

#include "hooks/row.h"

// Finds the function that a caller would have reached without us.
namespace gpuguard::hooks {

// Null if no loaded library defines it.
void* Resolve(Export& symbol, uintptr_t caller) noexcept;

// Where `caller` looks once the global scope has nothing.
void* InLocalScope(const char* name, const char* version, uintptr_t caller);
// In the first library after ours that has it.
void* InAnyLibrary(const char* name, const char* version);

}  // namespace gpuguard::hooks

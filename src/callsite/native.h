#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "support/frames.h"

namespace gpuguard::callsite {

// Fills `out` with the calling thread's return addresses, innermost first, starting at the frame
// whose return address is `caller`, and returns how many. Never fewer than one: `caller` itself.
size_t CaptureNative(uintptr_t caller, std::span<uintptr_t> out) noexcept;

// False if libunwind could not be loaded, so that the compiler's slower unwinder does the work.
bool UsesLibunwind() noexcept;

// To be called after a dlclose: other code may now come to live at the same addresses.
void ForgetUnloadedCode() noexcept;

struct LoadedModule {
  Module file;
  uintptr_t bias = 0;  // An address minus this is the address in the ELF file.
  uintptr_t begin = 0;
  uintptr_t end = 0;
};

// The module that holds `address`; nothing for generated code. Slow: callers keep the answer.
std::optional<LoadedModule> ModuleAt(uintptr_t address);

}  // namespace gpuguard::callsite

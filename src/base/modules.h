#pragma once

#include <cstdint>
#include <optional>

#include "base/frames.h"

namespace gpuguard {

struct LoadedModule {
  Module file;
  uintptr_t bias = 0;  // An address minus this is the address in the ELF file.
  uintptr_t begin = 0;
  uintptr_t end = 0;
};

// The module that holds `address`; nothing for generated code. Slow: callers keep the answer.
std::optional<LoadedModule> ModuleAt(uintptr_t address);

}  // namespace gpuguard

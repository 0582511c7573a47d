#pragma once

#include <cstdint>

// The contract between libgpuguard_relink.a, inside a program, and any later preload.
namespace gpuguard::relink {

// The program's own copy of the CUDA runtime, and who is calling it.
struct Link {
  void* real;
  int (*get_last_error)();
  uintptr_t caller;
};

}  // namespace gpuguard::relink

// Gives a function that takes a `const Link*` and then the arguments of the CUDA runtime's
// allocation function `name`; null if there is none.
extern "C" [[gnu::visibility("default")]] void* gpuguard_relinked(const char* name) noexcept;

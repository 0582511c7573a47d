#pragma once

#include <link.h>

namespace gpuguard::hooks {

// Notes a blind spot for each library whose imports are bound past us, as with RTLD_DEEPBIND.
void FindBypasses() noexcept;

// Quadrants and Taichi import their Python module with RTLD_DEEPBIND, and it fetches all its GPU
// functions with a dlsym that is then glibc's. This gives such a module ours, before it starts.
void UndoDlsymBypass(const link_map& module) noexcept;

// Our dlsym was asked for a hooked name, so any wrapper in front of it passes such names on.
void NoteDlsymReached() noexcept;

}  // namespace gpuguard::hooks

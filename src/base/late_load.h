#pragma once

#include <link.h>

#include <span>

// What differs when this library is opened by a running program, in place of being preloaded.
namespace gpuguard {

// This library, if it came late. Set by its first constructor. LinkMaps then lists it right after
// the executable, where a preload is.
[[gnu::visibility("hidden")]] inline constinit const link_map* late_library = nullptr;

// The loader's own list of the objects that every look-up searches first, in that order. Empty if
// it does not look as expected. It moves when a library is opened with RTLD_GLOBAL.
std::span<const link_map*> GlobalScope() noexcept;

}  // namespace gpuguard

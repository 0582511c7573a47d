#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/modules.h"

namespace gpuguard::stacks {

// Fills `out` with the calling thread's return addresses, innermost first, starting at the frame
// whose return address is `caller`, and returns how many. Never fewer than one: `caller` itself.
size_t CaptureNative(uintptr_t caller, std::span<uintptr_t> out) noexcept;

}  // namespace gpuguard::stacks

#pragma once

#include <array>
#include <cstdint>
#include <iterator>
#include <vector>

#include "preload/throw/effects.h"

namespace gpuguard::unwind {

// A function as it will be when its call returns.
struct Frame {
  uintptr_t address = 0;
  uintptr_t stack = 0;
  std::array<uintptr_t, std::size(kCalleeSaved)> saved{};
};

// This thread's frames, from the one whose return address is `caller` outwards, up to a signal.
std::vector<Frame> CaptureFrames(uintptr_t caller, size_t most);

}  // namespace gpuguard::unwind

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace gpuguard::stacks {

// The frame of a function that is still running.
struct Origin {
  uintptr_t frame = 0;   // Its __builtin_frame_address(0).
  uintptr_t base = 0;    // Its __builtin_dwarf_cfa().
  uintptr_t caller = 0;  // The return address with which the stack of interest starts.
};

struct StackWord {
  uintptr_t address;
  uintptr_t value;
};

// How far from an origin its `caller` is looked for.
inline constexpr size_t kMostSkippedFrames = 512;

// Unwinds the calling thread's stack into `out`, which must not be empty, and returns the number
// of return addresses; 0 if a frame's rule is unsupported, or `origin.caller` is not reached. It
// reads only pages that it has found readable. `words`, if given, gets the words that decided the
// result, in order.
size_t Walk(const Origin& origin, std::span<uintptr_t> out, std::vector<StackWord>* words);

}  // namespace gpuguard::stacks

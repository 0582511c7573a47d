#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "preload/throw/frames.h"

// Follows the pointer that a failed allocation left through the host's machine code, on both ways
// of every branch, up to a launch. It does not look into other libraries. Memory that the walk has
// not seen written is read as it is at the launch.
namespace gpuguard::unwind {

// A thread as its allocation failed.
struct Snapshot {
  // On that thread, while the frames are live.
  Snapshot(std::vector<Frame> callers, uintptr_t out);

  std::vector<Frame> frames;
  std::vector<uintptr_t> stack;  // The nearest words of those frames.
  uintptr_t variable;            // Which should have got the pointer.
  uintptr_t left;                // What it holds instead.
};

enum class Callee {
  kOpaque,
  kProgram,    // It is worth entering.
  kLastError,  // It tells the program of the failure.
};

enum class Source {
  // Where paths disagree, the later enumerator wins.
  kConstant,  // Such as a literal nullptr.
  kOther,     // It comes from somewhere else.
  kUnknown,
  kFailedPointer,  // Perhaps with an offset.
};

struct PointerFlow {
  // On a way to the launch, the program tests what may be the pointer, or reads the last error.
  bool checked = false;
  // It tests the pointer somewhere; or on the way, a value whose origin was lost. If no way was
  // found, any read of the last error counts too.
  bool maybe_checked = false;
  // On a way to the launch, the pointer is copied to an address that could not be worked out.
  bool escaped = false;
  std::vector<Source> arguments;
};

// `launch` holds the launch's return addresses, innermost first. `arguments` are the addresses of
// the words that it passes.
PointerFlow FollowPointer(const Snapshot& failure, std::span<const uintptr_t> launch,
                          std::span<const uintptr_t> arguments,
                          const std::function<Callee(uintptr_t function)>& classify);

}  // namespace gpuguard::unwind

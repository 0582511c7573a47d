#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "unwind/frames.h"

// Follows the pointer that a failed allocation left through the host's machine code, on both ways
// of every branch, up to a launch. It loses the pointer in memory whose address it cannot work out,
// and in other libraries; so what it finds is there, but there may be more.
namespace gpuguard::unwind {

// A thread as its allocation failed.
struct Snapshot {
  // On that thread, while the frames are live.
  Snapshot(std::vector<Frame> callers, uintptr_t out);

  std::vector<Frame> frames;
  std::vector<uintptr_t> stack;  // The nearest words of those frames.
  uintptr_t variable;            // Which should have got the pointer.
};

enum class Callee {
  kOpaque,
  kProgram,    // It is worth entering.
  kLastError,  // It tells the program of the failure.
};

enum class Source {
  kUnknown,
  kFailedPointer,  // Perhaps with an offset.
  kConstant,       // Such as a literal nullptr.
};

struct PointerFlow {
  // On a way to the launch, or anywhere if there is none, the program tests the pointer or reads
  // the last error.
  bool checked = false;
  std::vector<Source> arguments;
};

// `launch` holds the launch's return addresses, innermost first. `arguments` are the addresses of
// the words that it passes.
PointerFlow FollowPointer(const Snapshot& failure, std::span<const uintptr_t> launch,
                          std::span<const uintptr_t> arguments,
                          const std::function<Callee(uintptr_t function)>& classify);

}  // namespace gpuguard::unwind

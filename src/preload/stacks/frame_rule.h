#pragma once

#include <cstdint>

namespace gpuguard::stacks {

// Where a frame keeps what leads to its caller. libunwind knows this too, but does not tell which
// register it went by. The base is the caller's stack pointer.
struct FrameRule {
  enum class Kind : uint8_t { kUnknown, kOutermost, kByStackPointer, kByFramePointer };
  enum class FramePointer : uint8_t { kUntouched, kSaved, kUnknown };

  Kind kind = Kind::kUnknown;
  FramePointer frame_pointer = FramePointer::kUntouched;
  int64_t base = 0;  // From the register that `kind` names; the other two are from the base.
  int64_t return_address_at = 0;
  int64_t frame_pointer_at = 0;
};

// Unknown for generated code, signal frames and frames that realign the stack.
FrameRule RuleAt(uintptr_t return_address);

}  // namespace gpuguard::stacks

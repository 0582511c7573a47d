#pragma once

#include <cstdint>

namespace gpuguard::stacks {

// How to get from a frame to its caller's, by .eh_frame. The CFA is the caller's stack pointer.
struct FrameRule {
  enum class Kind : uint16_t {
    kNoTables,     // Generated code, or code that was built without them.
    kUnsupported,  // A signal frame, or one that needs other registers than these two.
    kOutermost,
    kByStackPointer,  // The CFA is the stack pointer plus `cfa_offset`.
    kByFramePointer,  // The CFA is the frame pointer plus `cfa_offset`.
    kRealigned,       // The CFA is stored at the frame pointer plus `cfa_offset`.
  };
  // Where the caller's frame pointer is.
  enum class FramePointer : uint16_t { kUntouched, kFromCfa, kFromFramePointer, kUnknown };

  Kind kind = Kind::kNoTables;
  FramePointer frame_pointer = FramePointer::kUntouched;
  int32_t cfa_offset = 0;
  int32_t return_address_offset = 0;  // From the CFA.
  int32_t frame_pointer_offset = 0;
};

// All threads share one cache of the answers, which takes no lock and allocates nothing.
FrameRule RuleAt(uintptr_t return_address) noexcept;

}  // namespace gpuguard::stacks

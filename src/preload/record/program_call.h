#pragma once

#include <cstdint>
#include <string_view>

#include "model/call.h"

namespace gpuguard::preload {

// The call that the program itself made. Beneath a static runtime that is not the one which a hook
// sees, but the runtime's entry point further out. It is plain data, as Call is.
struct ProgramCall {
  enum Kind : uint8_t {
    kDirect,
    kStaticRuntime,
    kUnknown,  // A runtime without symbols may lie between.
    kVendor,   // One of NVIDIA's libraries made it for its own ends.
  };

  // No exception ever crosses NVIDIA's frames.
  bool AllowsThrow() const { return kind == kDirect || return_slot != nullptr; }
  // Whether `address` is of a variable that is gone once the entry point has returned.
  bool IsRuntimesOwn(const Call& call, const void* address) const {
    const auto at = reinterpret_cast<uintptr_t>(address);
    return kind == kStaticRuntime && call.base <= at && at < stack;
  }

  Kind kind = kUnknown;
  const char* api = nullptr;
  uintptr_t caller = 0;  // The return address.

  // For a static runtime.
  uintptr_t stack = 0;               // The caller's stack pointer.
  uintptr_t* return_slot = nullptr;  // Null if the entry point's return cannot be diverted.
};

}  // namespace gpuguard::preload

#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/op.h"

namespace gpuguard {

// CUDA's runtime, its driver and HIP agree on these numbers.
inline constexpr int kSuccess = 0;
inline constexpr int kInvalidValue = 1;
inline constexpr int kOutOfMemory = 2;
inline constexpr int kNotInitialised = 3;
inline constexpr int kUnloading = 4;
inline constexpr int kNotReady = 600;
inline constexpr int kCaptureInvalidated = 901;
inline constexpr int kCaptureUnmatched = 903;
inline constexpr int kCaptureWrongThread = 908;

constexpr bool IsCaptureError(int code) { return code >= 900 && code <= kCaptureWrongThread; }

enum class ErrorClass {
  kHarmless,
  kKernelFault,   // Sticky, and caused by work of this process.
  kOutsideFault,  // Sticky, but the cause may lie elsewhere.
  kHardware,      // Not documented as sticky, and no kernel's doing.
  kUnexplained,   // Not documented as sticky, and of any cause.
};

struct Error {
  int code;
  std::string_view cuda_name;
  std::string_view hip_name;  // Empty if HIP has no such code.
  std::string_view description;
  ErrorClass type = ErrorClass::kHarmless;
};

std::span<const Error> KnownErrors();
// Null for a code that is not in the table.
const Error* FindError(Vendor vendor, int code);
std::string ErrorName(Vendor vendor, int code);
// Whether it says that the vendor's library has not started, or has ended.
bool IsOutOfService(int code);
bool IsSticky(Vendor vendor, int code);
// Whether a call of this kind that returns `code` calls for a verdict.
bool IsFault(Vendor vendor, Op op, int code);

}  // namespace gpuguard

#pragma once

#include <cstdint>

// Whose call it is, and of what kind. Logs hold these numbers.
namespace gpuguard {

enum class Vendor : uint8_t { kCuda, kHip };

enum class Op : uint8_t {
  kOther,
  kAlloc,
  kFree,
  kMap,
  kUnmap,
  kLaunch,
  kGraphLaunch,
  kCopy,
  kSet,
  kDeviceSync,
  kStreamSync,
  kEventSync,
  kStreamQuery,
  kEventQuery,
  kEventCreate,
  kEventRecord,
  kEventWait,
  kEventDestroy,
  kStreamCreate,
  kStreamDestroy,
  kStreamOther,
  kCaptureBegin,
  kCaptureEnd,
  kGraph,
  kLastError,
  kSetDevice,
  kContextEnd,
  kContextRelease,
  kGuardWait,  // Sync mode's own wait; recorded only when it meets an error.
  kPeerAccess,
  kAlarm,  // No call: ROCm has reported a fault on a thread of its own.

  // Hooked, but not recorded.
  kNameKernel = 128,
  kForgetKernels,
  kLookUp,
  kBackwardHint,
  kErrorText,
  // Recorded only if they fail, and then as kOther.
  kInit,
  kProperty,
};

constexpr bool IsRecorded(Op op) { return op < Op::kNameKernel; }
constexpr bool IsLaunch(Op op) { return op == Op::kLaunch || op == Op::kGraphLaunch; }
// Work is what runs on the GPU, and so can fault.
constexpr bool IsWork(Op op) { return IsLaunch(op) || op == Op::kCopy || op == Op::kSet; }

}  // namespace gpuguard

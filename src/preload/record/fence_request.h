#pragma once

#include <atomic>
#include <cstdint>

namespace gpuguard::preload {

// True once GPUGUARD_CHECK=fence has started. It stays so, since its blocks have to be freed.
[[gnu::visibility("hidden")]] inline constinit std::atomic<bool> fencing = false;

// Whether an allocation got a fence, or why not.
enum class FenceOutcome : uint8_t {
  kNotAsked,
  kFenced,
  kNotChosen,
  kOfLibrary,
  kOtherKind,
  kCaptured,
  kOverLimit,
  kRefused,
  kHip,
};

// What is to become of the driver's allocation or free beneath the call in progress.
struct FenceRequest {
  bool wanted = false;
  bool despite_captures = false;
  bool stream_is_idle = false;  // For a free in a stream.
  int device = -1;              // If it is not the current one.
  uint64_t bytes = 0;

  FenceOutcome outcome = FenceOutcome::kNotAsked;
  uint64_t slack = 0;  // Between the new block and its fence.
};

}  // namespace gpuguard::preload

#pragma once

#include "log/format.h"

namespace gpuguard::log {

enum class HintKind : uint8_t {
  kNull,  // Or a small offset from it.
  kFreed,
  kFreedSinceCapture,
  kNoPeerAccess,
  kOtherDevice,  // In memory whose access rights are not followed.
  kHost,
  kUnknown,
  kMisalignedForType,
  kMisalignedForVectors,
  kLargeBlock,
  kTensor,  // Nothing odd: it only says which tensor that is.
};

// How the same argument was in the kernel's newest launch that is known to have finished.
enum class Before : uint8_t { kUnknown, kSame, kDifferent };

// Something odd about a pointer among a launch's arguments. It is a hint, and proves nothing.
struct Hint {
  uint64_t value = 0;
  Freed where;  // The block that it points into, if any; the rest is set if that was freed.
  uint32_t suspect = 0;   // In the evidence section.
  uint16_t argument = 0;  // From 0.
  uint16_t offset = 0;    // Within the argument.
  HintKind kind = HintKind::kNull;
  Before before = Before::kUnknown;
  uint8_t in_struct = 0;
  uint8_t still_mapped = 0;  // It is a freed tensor whose memory PyTorch has kept.
  std::array<uint8_t, 4> reserved{};
};

static_assert(sizeof(Hint) == 96);

}  // namespace gpuguard::log

#pragma once

#include <utility>

#include "log/format.h"
#include "log/hint.h"

namespace gpuguard::log {

enum class ViolationKind : uint8_t {
  kBadArgument,
  kOverrun,
  // The rest are races.
  kMissingWait,
  kMissingRecordStream,
  kHostWrite,
};

// When a block's padding was read.
enum class Occasion : uint8_t { kFree, kContextEnd, kExit, kBeforeWork, kAfterWork };

// In a hint about a copy or a set.
inline constexpr uint16_t kDestination = 0;
inline constexpr uint16_t kSource = 1;

// A call that was refused, a write past the end of a block, or a race.
//
// For a race, `suspects` are the earlier work, the later work, and the site of the earlier one's
// graph launch; `call` is where it was found. The hint has a byte that they share, the earlier
// one's block, and in `argument` and `offset` the argument of each. `failure` has the address, size
// and site of the tensor that got a freed one's memory.
struct Violation {
  uint64_t count = 1;  // Those of its kind from the same places were folded into this record.
  Event call;          // That was refused, or at which the padding was read.
  // The pointer and its block. For an overrun, `value` is the first byte that changed.
  Hint hint;
  // How far past the block's end the call would have gone, or the write went. If this is set,
  // `hint.kind` means nothing.
  uint64_t excess = 0;
  Event failure;  // The allocation that the pointer should have come from; or its sequence is 0.
  std::array<Event, 3> suspects{};  // Of an overrun, newest first; the unused have sequence 0.
  Ref layout = kNone;               // Of the refused kernel; see log/details.h.
  Ref arguments = kNone;
  ViolationKind kind = ViolationKind::kBadArgument;
  Occasion occasion = Occasion::kFree;
  uint8_t certain = 0;    // The first suspect wrote it.
  uint8_t truncated = 0;  // The write reached the end of the padding.
  uint8_t alone = 0;      // The padding changed while the first suspect was the only work.
  uint8_t thrown = 0;     // The refused call threw gpuguard::OutOfMemory.
  std::array<Access, 2> accesses{};  // Of the two sides of a race.
};

constexpr bool IsRace(const Violation& violation) {
  return violation.kind >= ViolationKind::kMissingWait;
}

// A side of a race that is a node is its graph's launch, with the node's kernel, shape and site.
constexpr void SetNode(Event& launch, uint32_t number, uint32_t nodes) {
  launch.flags |= kCaptured;
  launch.source = uint64_t{nodes} << 32 | number;
}
// Its number from 1, and how many the graph has; 0 for other work.
constexpr std::pair<uint32_t, uint32_t> NodeOf(const Event& work) {
  const uint64_t both = (work.flags & kCaptured) != 0 ? work.source : 0;
  return {static_cast<uint32_t>(both), static_cast<uint32_t>(both >> 32)};
}

// Its hint is about an argument, and not a side of a copy.
constexpr bool HasKernel(const Violation& violation) {
  return violation.call.op == Op::kLaunch || violation.call.op == Op::kGraph;
}

static_assert(sizeof(Violation) == 768);

}  // namespace gpuguard::log

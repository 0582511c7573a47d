#pragma once

#include <optional>
#include <vector>

#include "log/hint.h"

// What makes a pointer good or bad for a kernel.
namespace gpuguard {

inline constexpr uint64_t kWidestLoad = 16;
inline constexpr uint64_t kNearNull = uint64_t{1} << 20;
// Both vendors put memory above this, and most numbers that are no pointers lie below.
inline constexpr uint64_t kLowestAddress = uint64_t{1} << 32;

// The process's ordinary memory, as sorted pairs of a beginning and an end. Only a process that
// still lives can tell.
using HostMemory = std::vector<std::pair<uint64_t, uint64_t>>;

// What may keep `launch` from using `block`, if that is on another GPU.
std::optional<log::HintKind> AccessTo(const log::Allocation& block, const log::Event& launch,
                                      const log::Header& header);

// The largest power of two that divides `address`, up to what any load needs.
uint64_t AlignmentOf(uint64_t address);

// Whether the program may have gone on with the pointer that this failure left. A framework that
// handles its own failures does not, and the host would trip over a bad pinned pointer first.
bool LeavesBadPointer(const log::Oom& oom);

}  // namespace gpuguard

#pragma once

#include <functional>
#include <span>

#include "log/format.h"

namespace gpuguard::log {

inline constexpr uint64_t kAlwaysNeeded = UINT64_MAX;

// Visits what a live log refers to in its heap, each with the sequence number up to which it counts
// as needed. Outside the ring, any aligned word is taken for a reference, so a new record needs no
// code here; a word that only looks like one keeps a few bytes for a while.
void FindRoots(std::span<const char> log, const std::function<void(Ref, uint64_t)>& visit);

}  // namespace gpuguard::log

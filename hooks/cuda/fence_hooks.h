#pragma once

#include "hooks/row.h"
#include "preload/record/fence_request.h"

namespace gpuguard::hooks {

// For the driver's functions that make, free, share or describe a block: one of the same type that
// knows of fenced blocks, and calls `real` for all else. For any other function, `real`.
void* FenceStandIn(const Api& api, void* real) noexcept;

inline void* ThroughFence(const Api& api, void* real) noexcept {
  return preload::fencing.load(std::memory_order_relaxed) ? FenceStandIn(api, real) : real;
}

}  // namespace gpuguard::hooks

#pragma once

#include <optional>
#include <vector>

#include "log/tensors.h"
#include "log/usage.h"
#include "model/libraries.h"

namespace gpuguard::diagnose {

struct SiteHolding {
  log::Account account;
  std::vector<uint64_t> floors;  // One for each stretch of the run.
  bool growing = false;
  bool holds_segments = false;  // Whose tensors are listed too.
};

// What lies inside PyTorch's segments on one GPU.
struct TensorHoldings {
  log::Balance held;
  log::TensorCache cache;
  std::vector<SiteHolding> sites;
};

// One GPU's own memory, its managed or its imported memory, or all pinned memory.
struct PlaceHoldings {
  log::Total total;
  // In each, what holds most comes first, and then what once did.
  std::vector<log::Total> libraries;
  std::vector<SiteHolding> sites;
  std::optional<TensorHoldings> tensors = {};
};

std::vector<PlaceHoldings> FindHoldings(const log::Usage& usage, const log::Snapshot& log);

// The allocator that deals out the blocks of `library` by itself, or null.
const CachingAllocator* CacheOf(log::Ref library, const log::Snapshot& log);

}  // namespace gpuguard::diagnose

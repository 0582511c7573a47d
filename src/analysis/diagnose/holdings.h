#pragma once

#include <vector>

#include "log/usage.h"

namespace gpuguard::diagnose {

struct SiteHolding {
  log::Account account;
  std::vector<uint64_t> floors;  // One for each stretch of the run.
  bool growing = false;
};

// One GPU's own memory, its managed or its imported memory, or all pinned memory.
struct PlaceHoldings {
  log::Total total;
  // In each, what holds most comes first, and then what once did.
  std::vector<log::Total> libraries;
  std::vector<SiteHolding> sites;
};

std::vector<PlaceHoldings> FindHoldings(const log::Usage& usage, const log::HeapView& heap);

}  // namespace gpuguard::diagnose

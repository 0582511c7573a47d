#pragma once

#include <map>
#include <span>

#include "log/format.h"
#include "model/call.h"

namespace gpuguard {

// The blocks that were freed most recently, and those that a graph still points into. They are
// kept in the log. Not thread-safe.
class FreedBlocks {
 public:
  FreedBlocks(std::span<log::Freed> ring, log::Section& section) : ring_(ring), section_(section) {}

  void Add(const log::Allocation& block, const log::Event& freed_by);
  // Each call counts.
  void Watch(Address address) { ++watched_[address]; }
  void Unwatch(Address address);

 private:
  bool IsWatched(const log::Allocation& block) const;

  std::span<log::Freed> ring_;
  log::Section& section_;
  std::map<Address, uint32_t> watched_;
  size_t next_ = 0;
};

}  // namespace gpuguard

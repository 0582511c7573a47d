#include "model/freed_blocks.h"

#include <algorithm>

#include "log/shared_memory.h"

namespace gpuguard {

bool FreedBlocks::IsWatched(const log::Allocation& block) const {
  const auto first = watched_.lower_bound(block.address);
  return first != watched_.end() && first->first - block.address < block.bytes;
}

void FreedBlocks::Unwatch(Address address) {
  const auto known = watched_.find(address);
  if (known != watched_.end() && --known->second == 0) watched_.erase(known);
}

void FreedBlocks::Add(const log::Allocation& block, const log::Event& freed_by) {
  // Only a few slots are tried, so that every free costs the same.
  for (int tries = 0; tries < 8 && ring_[next_].kept != 0 && IsWatched(ring_[next_].block);
       ++tries) {
    next_ = (next_ + 1) % ring_.size();
  }
  log::Freed& slot = ring_[next_];
  if (slot.block.address != 0) ++section_.dropped;
  log::Freed freed{block,        freed_by.sequence, freed_by.site,
                   freed_by.api, freed_by.flags,    IsWatched(block)};
  freed.block.address = 0;
  slot = freed;
  log::Publish(slot.block.address, block.address);
  section_.used = std::max<uint64_t>(section_.used, next_ + 1);
  next_ = (next_ + 1) % ring_.size();
}

}  // namespace gpuguard

#include "model/freed_blocks.h"

#include <algorithm>
#include <utility>

#include "log/shared_memory.h"

namespace gpuguard {

bool FreedBlocks::IsWatched(const log::Allocation& block) const {
  const auto first = watched_.lower_bound(block.address);
  return first != watched_.end() && first->first - block.address < block.bytes;
}

void FreedBlocks::Watch(Address address) {
  Watchers& watchers = watched_[address];
  watchers = {watchers.count + 1, false};
}

void FreedBlocks::Unwatch(Address address) {
  const auto known = watched_.find(address);
  if (known != watched_.end() && --known->second.count == 0) watched_.erase(known);
}

void FreedBlocks::Put(Ring& ring, log::Freed freed) {
  // Only a few slots are tried, so that every free costs the same.
  for (int tries = 0; tries < 8; ++tries, ring.Advance()) {
    if (ring.slots[ring.next].kept == 0 || !IsWatched(ring.slots[ring.next].block)) break;
  }
  log::Freed& slot = ring.slots[ring.next];
  if (slot.block.address != 0) ++ring.section.dropped;
  const Address address = std::exchange(freed.block.address, 0);
  slot = freed;
  log::Publish(slot.block.address, address);
  ring.section.used = std::max<uint64_t>(ring.section.used, ring.next + 1);
  ring.Advance();
  __builtin_prefetch(&ring.slots[ring.next].kept, 1);
}

void FreedBlocks::Add(const log::Allocation& block, const log::Event& freed_by) {
  Put(blocks_,
      {block, freed_by.sequence, freed_by.site, freed_by.api, freed_by.flags, IsWatched(block)});
}

// Its address goes to other tensors at every step. Were those kept too, they would fill the ring.
void FreedBlocks::AddTensor(log::Freed tensor) {
  const log::Allocation& block = tensor.block;
  for (auto at = watched_.lower_bound(block.address);
       at != watched_.end() && at->first - block.address < block.bytes; ++at) {
    if (!std::exchange(at->second.has_tensor, true)) tensor.kept = 1;
  }
  Put(tensors_, tensor);
}

}  // namespace gpuguard

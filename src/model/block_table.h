#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/huge_pages.h"
#include "model/call.h"

namespace gpuguard {

// Blocks by their `record.address`, which is never 0. They lie in the table itself, so that finding
// one among many misses the cache once, where std::unordered_map misses it three times. Any change
// may move them all.
template <class Block>
class BlockTable {
 public:
  size_t size() const { return size_; }

  Block* Find(Address address) {
    Block& slot = SlotOf(address);
    return KeyOf(slot) != 0 ? &slot : nullptr;
  }

  // Starts to fetch what Find will read. This alone may run beside a change: it reads no block.
  void Expect(Address address) const {
    const uintptr_t home =
        hinted_slots_.load(std::memory_order_relaxed) +
        HomeOf(address, hinted_mask_.load(std::memory_order_relaxed)) * sizeof(Block);
    __builtin_prefetch(reinterpret_cast<const void*>(home), 1);
    __builtin_prefetch(reinterpret_cast<const void*>(home + sizeof(Block)), 1);
  }

  // It must not be there yet.
  Block& Add(const Block& block) {
    if (++size_ > slots_.size() / 4 * 3) {
      for (const Block& old : std::exchange(slots_, Slots(2 * slots_.size()))) {
        if (KeyOf(old) != 0) SlotOf(KeyOf(old)) = old;
      }
      hinted_slots_.store(reinterpret_cast<uintptr_t>(slots_.data()), std::memory_order_relaxed);
      hinted_mask_.store(mask(), std::memory_order_relaxed);
    }
    return SlotOf(KeyOf(block)) = block;
  }

  // Those behind it move up, so that no gap parts any from its home.
  void Erase(Block& block) {
    size_t gap = &block - slots_.data();
    for (size_t at = Next(gap); KeyOf(slots_[at]) != 0; at = Next(at)) {
      if (((at - HomeOf(KeyOf(slots_[at]), mask())) & mask()) < ((at - gap) & mask())) continue;
      slots_[std::exchange(gap, at)] = slots_[at];
    }
    slots_[gap].record.address = 0;
    --size_;
  }

  template <class Visit>
  void ForEach(Visit visit) const {
    for (const Block& block : slots_) {
      if (KeyOf(block) != 0) visit(block);
    }
  }

 private:
  using Slots = std::vector<Block, HugePageAllocator<Block>>;

  static Address KeyOf(const Block& block) { return block.record.address; }
  size_t mask() const { return slots_.size() - 1; }
  size_t Next(size_t at) const { return (at + 1) & mask(); }
  static size_t HomeOf(Address address, size_t mask) {
    // Allocators give addresses at even steps, which one multiplication can bunch together.
    const uint64_t mixed = address * 0x9e3779b97f4a7c15;
    return (mixed ^ mixed >> 32) * 0xd1b54a32d192ed03 >> std::countl_zero(mask);
  }

  Block& SlotOf(Address address) {
    size_t at = HomeOf(address, mask());
    while (KeyOf(slots_[at]) != address && KeyOf(slots_[at]) != 0) at = Next(at);
    return slots_[at];
  }

  Slots slots_ = Slots(64);
  size_t size_ = 0;
  std::atomic<uintptr_t> hinted_slots_ = reinterpret_cast<uintptr_t>(slots_.data());
  std::atomic<size_t> hinted_mask_ = mask();
};

}  // namespace gpuguard

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "log/shared_memory.h"
#include "log/writer.h"

namespace gpuguard {

// The log's table of live blocks and tensors. Not thread-safe.
class AllocationTable {
 public:
  static constexpr uint32_t kNoSlot = UINT32_MAX;

  explicit AllocationTable(log::Writer& writer)
      : section_(writer.header().sections[log::kAllocations]), slots_(writer.allocations()) {}

  size_t capacity() const { return slots_.size(); }
  // With the empty slots among them.
  std::span<const log::Allocation> records() const { return slots_.first(section_.used); }

  // Gives kNoSlot unless more than `spare` are free.
  uint32_t Add(const log::Allocation& record, size_t spare = 0) {
    if (slots_.size() - section_.used + free_.size() <= spare) {
      ++section_.dropped;
      return kNoSlot;
    }
    if (free_.empty()) free_.push_back(section_.used++);
    const uint32_t slot = free_.back();
    free_.pop_back();
    log::Allocation hidden = record;
    hidden.address = 0;
    slots_[slot] = hidden;
    log::Publish(slots_[slot].address, record.address);
    return slot;
  }

  void Remove(uint32_t slot) {
    if (slot == kNoSlot) return;
    log::Publish(slots_[slot].address, 0);
    free_.push_back(slot);
  }

  void MarkAsGraphPool(uint32_t slot) {
    if (slot != kNoSlot) slots_[slot].graph_pool = 1;
  }

 private:
  log::Section& section_;
  std::span<log::Allocation> slots_;
  std::vector<uint32_t> free_;
};

}  // namespace gpuguard

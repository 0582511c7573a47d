#include "analysis/diagnose/blocks.h"

#include <algorithm>
#include <tuple>

namespace gpuguard::diagnose {
namespace {

uint64_t AddressOf(const log::Freed& entry) { return entry.block.address; }

bool HasAddresses(const log::Allocation& block) {
  return block.address != 0 && block.memory != log::Memory::kArray;
}

}  // namespace

void Blocks::Index::Sort() {
  std::ranges::sort(blocks, {}, AddressOf);
  for (const log::Freed& entry : blocks) {
    reach.push_back(
        std::max(reach.empty() ? 0 : reach.back(), entry.block.address + entry.block.bytes));
  }
}

template <class Visit>
void Blocks::Index::ForEachAt(uint64_t address, Visit visit) const {
  size_t i = std::ranges::upper_bound(blocks, address, {}, AddressOf) - blocks.begin();
  while (i-- > 0 && reach[i] > address) {
    if (address - blocks[i].block.address < blocks[i].block.bytes) visit(blocks[i]);
  }
}

Blocks::Blocks(const log::Snapshot& log, Kind kind) {
  const bool tensors = kind == Kind::kTensors;
  for (const log::Allocation& block : log.Used<log::Allocation>(log::kAllocations)) {
    if (HasAddresses(block) && (block.memory == log::Memory::kTensor) == tensors) {
      live_.blocks.push_back({block, 0, {}});
    }
  }
  for (log::Freed freed : log.Used<log::Freed>(tensors ? log::kFreedTensors : log::kFreed)) {
    // A graph that frees a block has it again at each launch.
    if ((freed.flags & log::kCaptured) != 0) freed.sequence = 0;
    if (HasAddresses(freed.block)) freed_.blocks.push_back(freed);
  }
  live_.Sort();
  freed_.Sort();
}

const log::Freed* Blocks::Holding(uint64_t address, uint64_t moment) const {
  const log::Freed* found = nullptr;
  for (const Index* index : {&live_, &freed_}) {
    index->ForEachAt(address, [&](const log::Freed& entry) {
      if (entry.block.sequence <= moment && (entry.sequence == 0 || entry.sequence > moment)) {
        found = &entry;
      }
    });
  }
  return found;
}

const log::Freed* Blocks::LastFreed(uint64_t address, uint64_t moment) const {
  const log::Freed* found = nullptr;
  freed_.ForEachAt(address, [&](const log::Freed& entry) {
    if (entry.sequence != 0 && entry.sequence <= moment &&
        (found == nullptr || std::tie(entry.sequence, entry.block.sequence) >
                                 std::tie(found->sequence, found->block.sequence))) {
      found = &entry;
    }
  });
  return found;
}

}  // namespace gpuguard::diagnose

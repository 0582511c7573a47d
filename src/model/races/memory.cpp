#include "model/races/memory.h"

#include <algorithm>
#include <utility>

namespace gpuguard::races {
namespace {

using log::Access;

// PyTorch rounds a tensor's size up to a multiple of this.
constexpr uint64_t kTensorGrain = 512;
constexpr size_t kMostUses = 64;
constexpr size_t kMostRemains = 16384;

bool IsWrite(Access access) { return access == Access::kWrite || access == Access::kAtomic; }

bool Overlap(Address a, uint64_t a_bytes, Address b, uint64_t b_bytes) {
  return std::max(a, b) < std::min(a + a_bytes, b + b_bytes);
}

bool MayOverlap(const Touch& a, const Touch& b) {
  return Overlap(a.address, a.reach, b.address, b.reach);
}

// Whether `outer` touches every byte that `inner` might.
bool Encloses(const Touch& outer, const Touch& inner) {
  const Block& block = *inner.block;
  const bool end_is_known =
      block.shape == Block::Shape::kPlain ||
      (block.shape == Block::Shape::kTensor && block.record.bytes > kTensorGrain);
  const Address end = std::min(inner.address + inner.reach, block.data_end());
  return end_is_known && outer.address <= inner.address &&
         std::max(end, inner.address + 1) <= outer.address + outer.sure;
}

// The first entry of a table of disjoint ranges that ends behind `address`.
template <class Table>
auto FirstPast(Table& table, Address address) {
  auto entry = table.upper_bound(address);
  if (entry != table.begin() && std::prev(entry)->second.end() > address) --entry;
  return entry;
}

Block* BlockAt(std::map<Address, Block>& table, Address address) {
  const auto entry = FirstPast(table, address);
  return entry != table.end() && entry->first <= address ? &entry->second : nullptr;
}

void EraseBlocks(std::map<Address, Block>& table, Address begin, Address end) {
  for (auto entry = FirstPast(table, begin); entry != table.end() && entry->first < end;) {
    entry = table.erase(entry);
  }
}

}  // namespace

Address Block::data_end() const {
  return shape == Shape::kTensor ? end() - std::min(record.bytes, kTensorGrain) + 1 : end();
}

bool Conflict(const Touch& a, const Touch& b) {
  const auto disturbs = [](Access one, Access other) {
    return one == Access::kWrite || (one == Access::kAtomic && other == Access::kRead);
  };
  if (a.adder != nullptr && a.adder == b.adder && a.argument == b.argument) return false;
  return (disturbs(a.access, b.access) || disturbs(b.access, a.access)) &&
         (Overlap(a.address, a.sure, b.address, b.sure) || Encloses(a, b) || Encloses(b, a));
}

Block* Memory::Find(Address address) {
  Block* tensor = BlockAt(tensors_, address);
  return tensor != nullptr ? tensor : BlockAt(blocks_, address);
}

Block& Memory::Allocate(const log::Allocation& record, Block::Shape shape) {
  Free(record.address, record.bytes);
  Block& block = blocks_[record.address];
  block.record = record;
  block.shape = shape;
  if (record.memory == log::Memory::kDevice || record.memory == log::Memory::kPool) {
    block.era = era_;
  }
  return block;
}

void Memory::Free(Address address, uint64_t bytes) {
  const Block* last = BlockAt(blocks_, address + bytes - 1);
  const Address end = last != nullptr ? last->end() : address + bytes;
  EraseBlocks(blocks_, address, end);
  EraseBlocks(tensors_, address, end);
  DropRemains(address, end);
}

void Memory::FreeDevice(int device) {
  const auto is_on_it = [device](const auto& entry) {
    return device < 0 || entry.second.record.device == device || entry.second.record.device < 0;
  };
  std::erase_if(blocks_, is_on_it);
  std::erase_if(tensors_, is_on_it);
  remains_.clear();
}

void Memory::AllocateTensor(const log::Allocation& record) {
  const Address end = record.address + record.bytes;
  for (auto entry = FirstPast(blocks_, record.address);
       entry != blocks_.end() && entry->first < end; ++entry) {
    entry->second.shape = Block::Shape::kSegment;
  }
  EraseBlocks(tensors_, record.address, end);
  Block& tensor = tensors_[record.address];
  tensor.record = record;
  tensor.shape = Block::Shape::kTensor;
  tensor.era = era_;
}

void Memory::FreeTensor(log::Freed freed) {
  auto node = tensors_.extract(freed.block.address);
  if (node.empty()) return;
  Block& tensor = node.mapped();
  const auto is_finished = [this](const Use& use) { return order_.MayBeFinished(use.work.mark); };
  std::erase_if(tensor.uses, is_finished);
  if (tensor.uses.empty()) return;
  if (remains_.size() > sweep_at_) {
    std::erase_if(remains_, [&](const auto& entry) {
      return std::ranges::all_of(entry.second.uses, is_finished);
    });
    if (remains_.size() > kMostRemains / 2) remains_.clear();
    sweep_at_ = 2 * remains_.size() + 64;
  }
  freed.block = tensor.record;
  remains_[node.key()] = {tensor.end(), freed, tensor.filled_on, std::move(tensor.uses)};
}

void Memory::ForgetTensors() {
  tensors_.clear();
  remains_.clear();
}

void Memory::DropRemains(Address begin, Address end) {
  for (auto entry = FirstPast(remains_, begin); entry != remains_.end() && entry->first < end;) {
    Remains& remains = entry->second;
    if (entry->first < begin) {
      if (remains.until > end) remains_.emplace(end, remains);
      remains.until = begin;
      ++entry;
    } else {
      if (remains.until > end) remains_.emplace(end, std::move(remains));
      entry = remains_.erase(entry);
    }
  }
}

// A new tensor is written before it is read, so neither side need be known to write, and its
// allocator has promised that nothing else uses any part of it.
void Memory::Inherit(const Use& first, std::vector<Race>& races) {
  const Block& tensor = *first.touch.block;
  const Lane lane = first.work.mark.lane;
  for (auto entry = FirstPast(remains_, tensor.record.address);
       entry != remains_.end() && entry->first < tensor.end(); ++entry) {
    const Remains& remains = entry->second;
    for (auto use = remains.uses.rbegin(); use != remains.uses.rend(); ++use) {
      if (order_.Precedes(use->work.mark, lane) || !MayOverlap(use->touch, first.touch) ||
          (first.touch.access == Access::kRead && !IsWrite(use->touch.access))) {
        continue;
      }
      // An allocator already keeps a tensor for the stream that made it.
      const bool on_own_stream = remains.filled_on == use->work.mark.lane;
      races.push_back({on_own_stream ? log::ViolationKind::kMissingWait
                                     : log::ViolationKind::kMissingRecordStream,
                       *use, first, remains.tensor, tensor.record});
      order_.WaitFor(use->work.mark, lane);
    }
  }
  DropRemains(tensor.record.address, tensor.end());
}

// Whichever bytes a reader takes, it can only mean those that the block's one write put there.
bool Memory::IsOnlyWrite(const Use& earlier, const Touch& later) const {
  const Block& block = *later.block;
  return block.era == era_ && block.writes == 1 && later.access == Access::kRead &&
         IsWrite(earlier.touch.access) && earlier.work.event.op != Op::kAlloc &&
         MayOverlap(earlier.touch, later);
}

void Memory::Remember(const Use& use) {
  const Touch& touch = use.touch;
  std::vector<Use>& uses = touch.block->uses;
  std::erase_if(uses, [&](const Use& old) {
    const bool repeated = old.touch.address == touch.address && old.touch.sure == touch.sure &&
                          old.touch.reach == touch.reach && old.touch.access == touch.access;
    return repeated ? order_.Precedes(old.work.mark, use.work.mark.lane)
                    : order_.MayBeFinished(old.work.mark);
  });
  if (uses.size() == kMostUses) uses.erase(uses.begin());
  uses.push_back(use);
}

void Memory::Apply(const Touch& touch, const Work& work, std::vector<Race>& races) {
  Block& block = *touch.block;
  if (block.shape == Block::Shape::kSegment) return;
  const Use use{touch, work};
  const Lane lane = work.mark.lane;
  if (!std::exchange(block.used, true)) {
    if (touch.access != Access::kRead) block.filled_on = lane;
    if (block.shape == Block::Shape::kTensor) Inherit(use, races);
  }
  for (auto old = block.uses.rbegin(); old != block.uses.rend(); ++old) {
    if (order_.Precedes(old->work.mark, lane)) continue;
    if (!Conflict(old->touch, touch) && !IsOnlyWrite(*old, touch)) continue;
    races.push_back({.earlier = *old, .later = use, .block = {.block = block.record, .site = {}}});
    order_.WaitFor(old->work.mark, lane);
  }
  if (touch.access != Access::kRead && work.event.op != Op::kAlloc) {
    block.writes = std::min(block.writes + 1, 2U);
  }
  Remember(use);
}

}  // namespace gpuguard::races

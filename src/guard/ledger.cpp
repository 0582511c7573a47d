#include "guard/ledger.h"

#include <algorithm>

#include "log/shared_memory.h"

namespace gpuguard::guard {

Ledger::Key Ledger::KeyOf(const log::Event& event) {
  return {event.memory == log::Memory::kPhysical, event.address};
}

Ledger::Slots::iterator Ledger::Erase(Slots::iterator entry, const log::Event& freed_by) {
  // An allocation that takes the address over says nothing of where it was freed.
  const bool is_handle = entry->first.first;
  if (!is_handle && freed_by.op != log::Op::kAlloc) history_.Add(table_[entry->second], freed_by);
  log::Publish(table_[entry->second].address, 0);
  free_slots_.push_back(entry->second);
  return slots_.erase(entry);
}

void Ledger::Allocate(const log::Event& event, ContextId context) {
  if (event.address == 0) return;
  if (const auto stale = slots_.find(KeyOf(event)); stale != slots_.end()) Erase(stale, event);
  if (free_slots_.empty() && section_.used < table_.size()) free_slots_.push_back(section_.used++);
  if (free_slots_.empty()) {
    ++section_.dropped;
    return;
  }
  const uint32_t slot = slots_[KeyOf(event)] = free_slots_.back();
  free_slots_.pop_back();
  table_[slot] = {.bytes = event.bytes,
                  .sequence = event.sequence,
                  .site = event.site,
                  .context = context,
                  .device = event.device,
                  .flags = static_cast<uint16_t>(event.flags & log::kPythonInferred),
                  .memory = event.memory,
                  .vendor = event.vendor};
  log::Publish(table_[slot].address, event.address);
}

uint64_t Ledger::BlockAt(const log::Event& event) const {
  const auto entry = slots_.find(KeyOf(event));
  return entry != slots_.end() ? table_[entry->second].sequence : 0;
}

void Ledger::Free(const log::Event& event, uint64_t block) {
  if (block != 0 && BlockAt(event) == block) Erase(slots_.find(KeyOf(event)), event);
}

void Ledger::Map(const log::Event& event) {
  const auto entry = slots_.find({true, event.source});
  if (entry == slots_.end() || slots_.contains({false, event.address})) return;
  log::Publish(table_[entry->second].address, event.address);
  slots_[{false, event.address}] = entry->second;
  slots_.erase(entry);
}

void Ledger::Unmap(const log::Event& event) {
  auto entry = slots_.lower_bound({false, event.address});
  while (entry != slots_.end() && entry->first < Key{false, event.address + event.bytes}) {
    entry = Erase(entry, event);
  }
}

void Ledger::EndContext(ContextId context, const log::Event& event) {
  if (context == 0) return;
  for (auto entry = slots_.begin(); entry != slots_.end();) {
    const log::Allocation& block = table_[entry->second];
    // Pools and physical memory belong to the device, and outlive its contexts.
    const bool gone = block.context == context && block.memory != log::Memory::kPool &&
                      block.memory != log::Memory::kPhysical;
    entry = gone ? Erase(entry, event) : std::next(entry);
  }
}

void Ledger::FindHolders(log::Oom& oom) const {
  const bool pinned = oom.call.memory == log::Memory::kPinned;
  std::map<log::Site, log::Holder> by_site;
  oom.held_bytes = oom.held_blocks = 0;
  for (const log::Allocation& block : table_.first(section_.used)) {
    const bool same_place = pinned || oom.call.device < 0 || block.device == oom.call.device;
    if (block.address == 0 || block.vendor != oom.call.vendor ||
        block.memory == log::Memory::kIpc || (block.memory == log::Memory::kPinned) != pinned ||
        !same_place) {
      continue;
    }
    log::Holder& holder = by_site[block.site];
    holder = {holder.bytes + block.bytes, holder.blocks + 1, block.site, block.flags};
    oom.held_bytes += block.bytes;
    ++oom.held_blocks;
  }
  std::vector<log::Holder> holders;
  holders.reserve(by_site.size());
  for (const auto& [site, holder] : by_site) holders.push_back(holder);
  oom.holders = {};
  std::ranges::partial_sort_copy(holders, oom.holders, std::greater{}, &log::Holder::bytes,
                                 &log::Holder::bytes);
}

}  // namespace gpuguard::guard

#include "model/ledger.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "log/shared_memory.h"

namespace gpuguard {
namespace {

using enum Op;
using log::Holding;
using log::Memory;

// Blocks past the log's table take only the host's memory, 85 to 170 bytes each.
constexpr uint64_t kBlocksForEachSlot = 32;

log::Allocation RecordOf(const log::Event& event, ContextId context) {
  return {.address = event.address,
          .bytes = event.bytes,
          .sequence = event.sequence,
          .site = event.site,
          .context = context,
          .device = event.device,
          .flags = static_cast<uint16_t>(event.flags &
                                         (log::kPythonInferred | log::kCaptured | log::kFenced)),
          .memory = event.memory,
          .vendor = event.vendor};
}

Holding HoldingOf(Memory memory) { return static_cast<Holding>(memory); }

}  // namespace

Ledger::Ledger(log::Writer& writer, FreedBlocks& history)
    : header_(writer.header()),
      table_(writer),
      limit_(table_.capacity() * kBlocksForEachSlot),
      history_(history),
      accounts_(writer, limit_) {}

void Ledger::Record(const Call& call, const log::Event& event, const Setting& setting) {
  const bool succeeded = event.status == kSuccess;
  if (event.op == kCaptureEnd) return EndCapture(setting.capture, succeeded ? event.address : 0);
  if (!succeeded) return;
  Accounts::Steps step;
  step.Add(event);
  accounts_.Advance(step);
  if (event.address == 0) return;
  if ((event.flags & log::kCaptured) != 0) {
    if (event.op == kAlloc || event.op == kFree) {
      Plan(captures_[setting.capture], event, setting.context);
    }
    return;
  }
  switch (event.op) {
    case kAlloc:
      return event.memory == Memory::kPhysical ? Create(event, setting.context, call.on_host)
                                               : Allocate(event, setting.context);
    case kFree:
      return Free(event, setting.block);
    case kOther:
      if (event.memory == Memory::kPhysical) Retain(event);
      return;
    case kMap:
      return Map(event, setting.context);
    case kUnmap:
      return Unmap(event);
    case kGraph:
      return call.node_allocates != nullptr || call.node_frees != 0
                 ? AddNode(call, event, setting.context)
                 : ChangeGraph(call, event);
    case kGraphLaunch:
      return Launch(event.address);
    default:
      return;
  }
}

const log::Allocation* Ledger::Containing(Address address) {
  if (!by_address_) {
    by_address_.emplace();
    blocks_.ForEach([this](const Block& block) {
      if (block.record.memory != Memory::kArray)
        (*by_address_)[block.record.address] = block.record;
    });
    for (const auto& [start, mapping] : mappings_) (*by_address_)[start] = mapping.view.record;
  }
  const auto after = by_address_->upper_bound(address);
  if (after == by_address_->begin()) return nullptr;
  const log::Allocation* block = &std::prev(after)->second;
  return address - block->address < std::max<uint64_t>(block->bytes, 1) ? block : nullptr;
}

void Ledger::MarkAsGraphPool(Address address, uint64_t bytes) {
  const Address end = address + bytes;
  while (const log::Allocation* found = address < end ? Containing(address) : nullptr) {
    const Address start = found->address;
    address = start + std::max<uint64_t>(found->bytes, 1);
    const auto mapping = mappings_.find(start);
    Block* block = mapping != mappings_.end() ? &mapping->second.view : blocks_.Find(start);
    block->record.graph_pool = (*by_address_)[start].graph_pool = 1;
    table_.MarkAsGraphPool(block->slot);
  }
}

bool Ledger::HasRoom(uint64_t bytes) {
  if (blocks_.size() + std::max(handles_.size(), mappings_.size()) < limit_) return true;
  accounts_.AddUntracked(bytes);
  return false;
}

void Ledger::List(Block& block) {
  if (by_address_) (*by_address_)[block.record.address] = block.record;
  block.slot = table_.Add(block.record);
}

// `freed_by` is null if nothing says where it was freed, as when its address has been taken over.
void Ledger::Unlist(Block& block, const log::Event* freed_by) {
  if (freed_by != nullptr && block.record.memory != Memory::kArray) {
    history_.Add(block.record, *freed_by);
  }
  if (by_address_) {
    const auto entry = by_address_->find(block.record.address);
    if (entry != by_address_->end() && entry->second.sequence == block.record.sequence)
      by_address_->erase(entry);
  }
  table_.Remove(block.slot);
}

Ledger::Block* Ledger::Insert(const log::Allocation& record) {
  if (Block* stale = blocks_.Find(record.address)) Erase(*stale, nullptr);
  if (!HasRoom(record.bytes)) return nullptr;
  Block& block = blocks_.Add({record});
  // An array's handle is no address on the GPU.
  if (record.memory != Memory::kArray) List(block);
  return &block;
}

void Ledger::Erase(Block& block, const log::Event* freed_by) {
  const bool reclaimed = freed_by != nullptr && freed_by->op == kContextEnd;
  Unlist(block, freed_by);
  if (block.account != nullptr) accounts_.Remove(*block.account, block.record.bytes, reclaimed);
  if (const auto openers = reopened_.extract(block.record.address)) {
    for (auto [account, count] : openers.mapped()) {
      while (count-- != 0) accounts_.Remove(*account, block.record.bytes, reclaimed);
    }
  }
  blocks_.Erase(block);
}

void Ledger::Allocate(const log::Event& event, ContextId context) {
  const log::Allocation record = RecordOf(event, context);
  // Opening a handle again gives the same address, which then needs one more close.
  const Block* open = event.memory == Memory::kIpc ? blocks_.Find(event.address) : nullptr;
  if (open != nullptr && open->record.memory == Memory::kIpc && open->record.bytes == event.bytes) {
    Accounts::Account* account = &accounts_.Add(record, Holding::kReopened);
    auto& openers = reopened_[event.address];
    const auto known = std::ranges::find(openers, account, [](auto& one) { return one.first; });
    ++(known != openers.end() ? *known : openers.emplace_back(account, 0)).second;
  } else if (Block* block = Insert(record)) {
    block->account = &accounts_.Add(record, HoldingOf(event.memory));
  }
}

uint64_t Ledger::BlockAt(const log::Event& event) {
  // A handle to physical memory could have the same number as an address.
  if (event.memory == Memory::kPhysical) {
    const auto handle = handles_.find(event.address);
    return handle != handles_.end() ? handle->second->record.sequence : 0;
  }
  const Block* block = blocks_.Find(event.address);
  return block != nullptr ? block->record.sequence : 0;
}

void Ledger::Free(const log::Event& event, uint64_t block) {
  if (block == 0 || BlockAt(event) != block) return;
  if (event.memory == Memory::kPhysical) {
    return Release(std::move(handles_.extract(event.address).mapped()));
  }
  Block& freed = *blocks_.Find(event.address);
  const auto openers = reopened_.find(event.address);
  if (openers == reopened_.end()) return Erase(freed, &event);
  auto& [account, count] = openers->second.back();
  accounts_.Remove(*account, freed.record.bytes);
  if (--count == 0) openers->second.pop_back();
  if (openers->second.empty()) reopened_.erase(openers);
}

void Ledger::EndContext(ContextId context, const log::Event& event) {
  if (context == 0) return;
  std::vector<Address> gone;
  blocks_.ForEach([&](const Block& block) {
    // Pools, like physical memory, belong to the device and outlive its contexts.
    if (block.record.context == context && block.record.memory != Memory::kPool) {
      gone.push_back(block.record.address);
    }
  });
  for (const Address address : gone) Erase(*blocks_.Find(address), &event);
}

// Virtual memory.

void Ledger::Create(const log::Event& event, ContextId context, bool on_host) {
  while (auto stale = handles_.extract(event.address)) Release(std::move(stale.mapped()));
  if (!HasRoom(event.bytes)) return;
  log::Allocation record = RecordOf(event, context);
  if (on_host) record.memory = Memory::kPinned;
  Accounts::Account& account = accounts_.Add(record, HoldingOf(record.memory));
  handles_.emplace(event.address, std::make_shared<Block>(Block{record, &account}));
}

void Ledger::Retain(const log::Event& event) {
  const auto after = mappings_.upper_bound(event.source);
  if (after == mappings_.begin() || handles_.size() >= limit_) return;
  const auto& [start, mapping] = *std::prev(after);
  if (event.source - start < mapping.view.record.bytes) {
    handles_.emplace(event.address, mapping.physical);
  }
}

void Ledger::Release(Physical physical) {
  if (physical.use_count() == 1) accounts_.Remove(*physical->account, physical->record.bytes);
  physical.reset();
}

void Ledger::Map(const log::Event& event, ContextId context) {
  if (const auto stale = mappings_.find(event.address); stale != mappings_.end()) {
    Erase(stale, nullptr);
  }
  log::Allocation record = RecordOf(event, context);
  Physical physical;
  if (const auto handle = handles_.find(event.source); handle != handles_.end()) {
    physical = handle->second;
    record = physical->record;
    record.address = event.address;
    record.bytes = event.bytes;
  } else {
    // A handle that this process did not create was imported.
    if (!HasRoom(event.bytes)) return;
    record.memory = Memory::kIpc;
    physical = std::make_shared<Block>(Block{record, &accounts_.Add(record, Holding::kIpc)});
  }
  Mapping& mapping = mappings_[event.address];
  mapping = {{record}, std::move(physical), NewestCall()};
  List(mapping.view);
}

Ledger::Mappings::iterator Ledger::Erase(Mappings::iterator entry, const log::Event* freed_by) {
  Unlist(entry->second.view, freed_by);
  Release(std::move(entry->second.physical));
  return mappings_.erase(entry);
}

void Ledger::Unmap(const log::Event& event) {
  auto entry = mappings_.lower_bound(event.address);
  while (entry != mappings_.end() && entry->first - event.address < event.bytes) {
    // Another thread may have mapped the range again since this call began.
    entry = entry->second.newest_call < event.sequence ? Erase(entry, &event) : std::next(entry);
  }
}

// Graphs. A captured allocation has its address at once, but its memory only from each launch on.

void Ledger::Plan(Effects& effects, const log::Event& event, ContextId context) {
  if (!effects) effects = std::make_shared<GraphEffects>();
  if (event.op == kAlloc) {
    const log::Allocation record = RecordOf(event, context);
    if (Insert(record) != nullptr) effects->leaves[event.address] = record;
  } else if (const auto own = effects->leaves.extract(event.address)) {
    // It stays in the table: the graph's kernels may point into it at every launch.
    effects->scratch.push_back(own.mapped());
    Block* block = blocks_.Find(event.address);
    if (block != nullptr && block->account == nullptr) {
      block->account = &accounts_.Add(block->record, Holding::kGraphScratch);
    }
  } else {
    effects->frees.push_back(event);
  }
}

void Ledger::EndCapture(uint64_t capture, Address graph) {
  auto ended = captures_.extract(capture);
  Effects effects = ended ? std::move(ended.mapped()) : nullptr;
  graph != 0 ? Assign(graph, std::move(effects)) : Release(std::move(effects));
}

void Ledger::AddNode(const Call& call, log::Event event, ContextId context) {
  event.op = call.node_allocates != nullptr ? kAlloc : kFree;
  event.address = call.node_allocates != nullptr ? *call.node_allocates : call.node_frees;
  event.memory = Memory::kPool;
  event.flags |= log::kCaptured;
  if (call.graph == 0 || event.address == 0) return;
  graphs_allocate_ = true;
  Graph& graph = graphs_[call.graph];
  graph.newest_call = NewestCall();
  Plan(graph.effects, event, context);
}

// A graph that allocates or frees cannot be cloned, so it becomes a child only by being moved.
void Ledger::MoveIntoParent(Address child, Address parent) {
  const auto moved = graphs_.extract(child);
  if (moved.empty()) return;
  const GraphEffects& from = *moved.mapped().effects;
  Graph& graph = graphs_[parent];
  graph.newest_call = NewestCall();
  if (!graph.effects) graph.effects = std::make_shared<GraphEffects>();
  for (const log::Event& free : from.frees) Plan(graph.effects, free, 0);
  graph.effects->leaves.insert(from.leaves.begin(), from.leaves.end());
  std::ranges::copy(from.scratch, std::back_inserter(graph.effects->scratch));
}

void Ledger::ChangeGraph(const Call& call, const log::Event& event) {
  if (graphs_.empty()) return;
  if (call.edit == GraphEdit::kSetNode && call.graph != 0) {
    MoveIntoParent(event.source, call.graph);
  } else if (call.edit == GraphEdit::kInstantiate || call.edit == GraphEdit::kUpdate) {
    const auto graph = graphs_.find(event.source);
    Assign(event.address, graph != graphs_.end() ? graph->second.effects : nullptr);
  } else if (call.edit == GraphEdit::kDestroy || call.edit == GraphEdit::kDestroyExec) {
    // Another thread may have been given the same handle since this call began.
    const auto graph = graphs_.find(event.address);
    if (graph != graphs_.end() && graph->second.newest_call < event.sequence) {
      Assign(event.address, nullptr);
    }
  }
}

void Ledger::Assign(Address owner, Effects effects) {
  if (auto before = graphs_.extract(owner)) Release(std::move(before.mapped().effects));
  if (effects) graphs_[owner] = {std::move(effects), NewestCall()};
  graphs_allocate_ = !graphs_.empty();
}

// What a launch has left behind outlives its graph.
void Ledger::Release(Effects effects) {
  if (effects.use_count() != 1) return;
  const auto forget = [this](const log::Allocation& record, bool even_if_counted) {
    Block* block = blocks_.Find(record.address);
    if (block != nullptr && block->record.sequence == record.sequence &&
        (even_if_counted || block->account == nullptr)) {
      Erase(*block, nullptr);
    }
  };
  for (const log::Allocation& record : effects->scratch) forget(record, true);
  for (const auto& [address, record] : effects->leaves) forget(record, false);
  effects.reset();
}

void Ledger::Launch(Address exec) {
  const auto graph = graphs_.find(exec);
  if (graph == graphs_.end()) return;
  for (const log::Event& free : graph->second.effects->frees) Free(free, BlockAt(free));
  for (const auto& [address, record] : graph->second.effects->leaves) {
    Block* block = blocks_.Find(address);
    if (block == nullptr) block = Insert(record);
    if (block != nullptr && block->account == nullptr) {
      block->account = &accounts_.Add(block->record, Holding::kGraph);
    }
  }
}

}  // namespace gpuguard

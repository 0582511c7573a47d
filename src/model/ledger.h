#pragma once

#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "log/format.h"
#include "model/accounts.h"
#include "model/allocation_table.h"
#include "model/block_table.h"
#include "model/freed_blocks.h"
#include "model/stream_order.h"

namespace gpuguard {

// The live allocations. All are summed in the accounts, and those that a kernel can point into are
// also in the log's table, as far as it has room. Not thread-safe.
class Ledger {
 public:
  // What the recorder knew as the call began.
  struct Setting {
    ContextId context = 0;
    uint64_t capture = 0;
    uint64_t block = 0;  // What BlockAt gave: another thread may have a freed address by now.
  };

  Ledger(log::Writer& writer, FreedBlocks& history);

  // The live block or mapping that `address` lies in, or null. It is valid until the next change.
  const log::Allocation* Containing(Address address);
  bool IsPinned(Address start) {
    const Block* block = start != 0 ? blocks_.Find(start) : nullptr;
    return block != nullptr && block->record.memory == log::Memory::kPinned;
  }
  // False once a block has gone untracked: an address in none of ours may then be valid.
  bool complete() const { return accounts_.complete(); }
  // All but managed, pinned and imported memory.
  uint64_t BytesOn(Vendor vendor, int device) const { return accounts_.BytesOn(vendor, device); }

  // False for a call that is at most one of the Accounts::Steps. It needs no lock.
  bool Follows(const log::Event& event) const {
    using enum Op;
    return event.op == kGraphLaunch
               ? graphs_allocate_.load()
               : event.op == kAlloc || event.op == kFree || event.op == kMap ||
                     event.op == kUnmap || event.op == kGraph || event.op == kCaptureEnd ||
                     event.memory == log::Memory::kPhysical;
  }
  // For speed, ahead of a call about this block. It needs no lock.
  void Expect(Address address) const { blocks_.Expect(address); }
  uint64_t BlockAt(const log::Event& event);
  // Takes every call that has returned.
  void Record(const Call& call, const log::Event& event, const Setting& setting);
  void EndContext(ContextId context, const log::Event& event);

  // A capture has made a tensor there, so graphs may use all of those blocks at any time.
  void MarkAsGraphPool(Address address, uint64_t bytes);

  Accounts& accounts() { return accounts_; }
  AllocationTable& table() { return table_; }
  uint64_t limit() const { return limit_; }

 private:
  struct alignas(64) Block {
    log::Allocation record;
    Accounts::Account* account = nullptr;  // Null until its graph is launched.
    uint32_t slot = AllocationTable::kNoSlot;
  };
  // Physical memory lives until its handle is released and its last mapping is gone.
  using Physical = std::shared_ptr<Block>;
  struct Mapping {
    Block view;
    Physical physical;
    uint64_t newest_call;  // When it was entered.
  };
  using Mappings = std::map<Address, Mapping>;
  // What a graph does to memory each time it is launched.
  struct GraphEffects {
    std::unordered_map<Address, log::Allocation> leaves;
    std::vector<log::Allocation> scratch;
    std::vector<log::Event> frees;  // Of what other graphs leave.
  };
  using Effects = std::shared_ptr<GraphEffects>;
  struct Graph {
    Effects effects;
    uint64_t newest_call = 0;
  };

  uint64_t NewestCall() const { return log::Acquire(header_.sections[log::kEvents].used); }
  bool HasRoom(uint64_t bytes);
  void List(Block& block);
  void Unlist(Block& block, const log::Event* freed_by);
  Block* Insert(const log::Allocation& record);
  void Erase(Block& block, const log::Event* freed_by);
  void Allocate(const log::Event& event, ContextId context);
  void Free(const log::Event& event, uint64_t block);

  void Create(const log::Event& event, ContextId context, bool on_host);
  void Retain(const log::Event& event);
  void Release(Physical physical);
  void Map(const log::Event& event, ContextId context);
  void Unmap(const log::Event& event);
  Mappings::iterator Erase(Mappings::iterator entry, const log::Event* freed_by);

  void Plan(Effects& effects, const log::Event& event, ContextId context);
  void EndCapture(uint64_t capture, Address graph);
  void AddNode(const Call& call, log::Event event, ContextId context);
  void MoveIntoParent(Address child, Address parent);
  void ChangeGraph(const Call& call, const log::Event& event);
  void Assign(Address owner, Effects effects);
  void Release(Effects effects);
  void Launch(Address exec);

  log::Header& header_;
  AllocationTable table_;
  uint64_t limit_;
  FreedBlocks& history_;
  Accounts accounts_;

  BlockTable<Block> blocks_;
  // Built by the first Containing, since a tree costs more with every block and a hash does not.
  std::optional<std::map<Address, log::Allocation>> by_address_;
  // For each further open of an IPC mapping, who opened it and how often.
  std::unordered_map<Address, std::vector<std::pair<Accounts::Account*, uint64_t>>> reopened_;
  std::unordered_multimap<Address, Physical> handles_;  // Once for each release that it needs.
  Mappings mappings_;
  std::map<uint64_t, Effects> captures_;
  std::unordered_map<Address, Graph> graphs_;  // Executable ones too.
  alignas(64) std::atomic<bool> graphs_allocate_ = false;
};

}  // namespace gpuguard

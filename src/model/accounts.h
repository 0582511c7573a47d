#pragma once

#include <algorithm>
#include <atomic>
#include <map>
#include <tuple>
#include <vector>

#include "log/tensors.h"
#include "log/usage.h"
#include "log/writer.h"

namespace gpuguard {

// Sums the ledger's blocks by device, library and site as they come and go, and keeps the sums and
// their history in the log. No step costs more with more blocks. Not thread-safe.
class Accounts {
 public:
  struct Total {
    log::Total now;
    log::Total* slot = nullptr;  // Null if the log has no room.
  };
  struct Account {
    log::AccountRecord* slot = nullptr;
    std::array<Total*, 2> totals{};  // Of its place, and of its library there.
    uint64_t most_blocks = 0;        // Of tensors.
    log::Account now;
    uint64_t marked_layer = 0;
    bool holds_segments = false;  // For PyTorch's tensors.
  };
  // Gives a number for the layer of a model that is running, or 0.
  using LayerOf = uint64_t (*)();

  Accounts(log::Writer& writer, uint64_t block_limit);

  // Allocations, mappings and work that have yet to be counted.
  struct Steps {
    // Takes any call that succeeded.
    void Add(const log::Event& event) {
      using enum Op;
      if ((event.op == kFree || event.op == kUnmap) && event.address != 0) ++sum.frees;
      if (event.op != kAlloc && event.op != kMap && !IsWork(event.op)) return;
      ++sum.steps;
      sum.launches += IsLaunch(event.op) ? 1 : 0;
      sum.copies += event.op == kCopy ? 1 : 0;
      sum.ns = event.end_ns;
      busy_ns += event.end_ns - event.start_ns;
    }

    log::Moment sum;
    uint64_t busy_ns = 0;
  };
  // Comes before the blocks that those calls bring or end.
  void Advance(const Steps& steps);
  // So many steps can wait without blurring the history. This needs no lock.
  uint64_t slack() const { return slack_.load(std::memory_order_relaxed); }

  Account& Add(const log::Allocation& block, log::Holding holding);
  // `reclaimed` if the block went with its context, and the program never freed it.
  void Remove(Account& account, uint64_t bytes, bool reclaimed = false);
  void AddUntracked(uint64_t bytes);
  bool complete() const { return tables_.header.untracked_blocks == 0; }
  uint64_t BytesOn(Vendor vendor, int device) const;

  // One that holds nothing stays valid only while sweeps() stays the same.
  Account& AccountOf(const log::Allocation& block, log::Holding holding);
  uint64_t sweeps() const { return sweeps_; }

  // Tensors come and go at every op, so these two write only what changes.
  void AddTensor(Account& account, uint64_t bytes, LayerOf layer);
  void RemoveTensor(Account& account, uint64_t bytes);
  log::Tensors tensors() const { return tensors_; }
  void set_tensors(log::Tensors state) { tables_.header.tensors = tensors_ = state; }
  // Without its fragmentation.
  log::TensorCache CacheOn(Vendor vendor, int device) const;

  // Fills in who holds the kind of memory that `oom.call` asked for, and gives all the holders, the
  // largest first. Tensors take the place of the segments that they lie in.
  std::vector<log::Holder> FindHolders(log::Oom& oom, log::Shortage& shortage) const;
  void Store(size_t failure_slot, log::Shortage shortage);
  const log::Shortage& ShortageIn(size_t failure_slot) const {
    return tables_.shortages[failure_slot];
  }

 private:
  using AccountKey = std::tuple<log::Site, int16_t, Vendor, log::Holding>;
  using TotalKey = std::tuple<log::Ref, int16_t, Vendor, log::Place>;

  Total& TotalOf(const log::Account& account, log::Ref library);
  void FindSlot(Account& account);
  void Publish(Account& account);
  void NoteMostTensors(Account& account, LayerOf layer);
  void BeginStretch();

  log::HeapWriter& heap_;
  log::Section& section_;
  log::UsageTables tables_;
  std::map<AccountKey, Account> accounts_;
  std::map<TotalKey, Total> totals_;
  std::vector<Account*> listed_;  // By slot.
  size_t next_listed_ = 0;
  size_t listed_totals_ = 0;
  uint64_t stretch_steps_ = 1;
  size_t additions_until_sweep_ = 0;
  uint64_t sweeps_ = 0;
  log::Tensors tensors_ = log::Tensors::kUnknown;
  log::Ref tensor_library_ = log::kDropped;
  alignas(64) std::atomic<uint64_t> slack_ = 0;
};

}  // namespace gpuguard

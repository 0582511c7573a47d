#pragma once

#include <algorithm>
#include <atomic>
#include <map>
#include <tuple>
#include <vector>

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
    log::Account now;
    log::AccountRecord* slot = nullptr;
    std::array<Total*, 2> totals{};  // Of its place, and of its library there.
  };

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

  // Fills in who holds the kind of memory that `oom.call` asked for.
  void FindHolders(log::Oom& oom, log::Shortage& shortage) const;
  void Store(size_t failure_slot, log::Shortage shortage);

 private:
  using AccountKey = std::tuple<log::Site, int16_t, Vendor, log::Holding>;
  using TotalKey = std::tuple<log::Ref, int16_t, Vendor, log::Place>;

  Account& AccountOf(const log::Allocation& block, log::Holding holding);
  Total& TotalOf(const log::Account& account, log::Ref library);
  void FindSlot(Account& account);
  void Publish(Account& account);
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
  alignas(64) std::atomic<uint64_t> slack_ = 0;
};

}  // namespace gpuguard

#pragma once

#include <map>
#include <span>
#include <vector>

#include "guard/history.h"
#include "guard/progress.h"
#include "log/format.h"

namespace gpuguard::guard {

// The live allocations, kept in the log. Not thread-safe.
class Ledger {
 public:
  Ledger(std::span<log::Allocation> table, log::Section& section, History& history)
      : table_(table), section_(section), history_(history) {}

  // Each takes the event of a call that succeeded.
  void Allocate(const log::Event& event, ContextId context);
  // `block` is what BlockAt gave before the call: another thread may have the address by now.
  void Free(const log::Event& event, uint64_t block);
  uint64_t BlockAt(const log::Event& event) const;
  // Mapped memory outlives its handle, so from here on it is known by its address.
  void Map(const log::Event& event);
  void Unmap(const log::Event& event);
  void EndContext(ContextId context, const log::Event& event);

  // Fills in who holds the kind of memory that `oom.call` asked for.
  void FindHolders(log::Oom& oom) const;

 private:
  // A handle to physical memory could have the same number as an address.
  using Key = std::pair<bool, Address>;
  using Slots = std::map<Key, uint32_t>;

  static Key KeyOf(const log::Event& event);
  Slots::iterator Erase(Slots::iterator entry, const log::Event& freed_by);

  std::span<log::Allocation> table_;
  log::Section& section_;
  History& history_;
  Slots slots_;
  std::vector<uint32_t> free_slots_;
};

}  // namespace gpuguard::guard

#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "log/reader.h"
#include "log/usage.h"

namespace gpuguard::diagnose {

// A site whose memory kept growing for as long as the process went on. It is never certain.
struct LeakFinding {
  log::Account account;
  log::Moment since;
  uint64_t bytes_then = 0;

  // At the end, or just before the end of its context.
  uint64_t bytes() const { return account.held.bytes + account.reclaimed_bytes; }
  uint64_t blocks() const { return account.held.blocks + account.reclaimed_blocks; }
  uint64_t time() const { return account.last_allocation.ns; }
  uint64_t duration() const { return time() - std::min(time(), since.ns); }
  uint64_t launches() const {
    return account.last_allocation.launches -
           std::min(account.last_allocation.launches, since.launches);
  }
};

// The one that grew most comes first.
std::vector<LeakFinding> FindLeaks(const log::Snapshot& log);
std::vector<LeakFinding> FindLeaks(const log::Usage& usage, const log::HeapView& heap);

// Whether it holds PyTorch's segments, and the log has the tensors inside them.
bool HoldsSegments(const log::Account& account, const log::Usage& usage, const log::HeapView& heap);

// What the ledger had no room for, or could not see.
std::vector<std::string> LedgerNotices(const log::Snapshot& log);

}  // namespace gpuguard::diagnose

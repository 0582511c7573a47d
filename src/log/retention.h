#pragma once

#include <vector>

#include "log/identity.h"
#include "log/outcome.h"

namespace gpuguard::log {

struct StoredLog {
  Identity identity;
  Outcome outcome;
  uint64_t bytes = 0;   // On disk.
  uint64_t charge = 0;  // What it counts for against the limit.
  bool over = false;    // Its process is known to have ended.
};

struct RetentionLimits {
  uint64_t most_charged = 0;
  uint64_t bytes_to_free = 0;  // The volume is short of so much.
  // The first logs of failures are given up for that only while they take more than this.
  uint64_t bytes_for_firsts = UINT64_MAX;
};

// The indices of the old logs that must go, the most dispensable first. A log is old if it is over,
// and is no rank of a job that still runs.
std::vector<size_t> LogsToRemove(const std::vector<StoredLog>& logs, RetentionLimits limits);

}  // namespace gpuguard::log

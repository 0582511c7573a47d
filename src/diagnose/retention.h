#pragma once

#include <vector>

#include "log/identity.h"

namespace gpuguard::diagnose {

struct StoredLog {
  log::Identity identity;
  uint64_t bytes = 0;
  bool over = false;  // Its process is known to have ended.
  bool has_failure = false;
};

// The indices of the logs that must go for the old ones to fit in `most_bytes`, the most
// dispensable first. A log is old if it is over, and is no rank of a job that still runs.
std::vector<size_t> LogsToRemove(const std::vector<StoredLog>& logs, uint64_t most_bytes);

}  // namespace gpuguard::diagnose

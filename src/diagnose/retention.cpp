#include "diagnose/retention.h"

#include <algorithm>
#include <set>

#include "diagnose/runs.h"

namespace gpuguard::diagnose {
namespace {

bool ExitedWithError(const StoredLog& log) { return log.identity.exit_status.value_or(0) != 0; }

bool IsClean(const StoredLog& log) {
  return !log.has_failure && log.identity.state == log::State::kExited && !ExitedWithError(log);
}

// A rank's later processes are not spared, or a job that keeps starting them would fill the disk.
Run OldLogs(const std::vector<StoredLog>& logs, const Run& run) {
  const bool live = std::ranges::any_of(
      run, [&](size_t i) { return logs[i].identity.state == log::State::kRunning; });
  std::set<int32_t> ranks;
  Run old;
  for (const size_t i : run) {
    const int32_t rank = logs[i].identity.rank;
    const bool spared = live && rank >= 0 && ranks.insert(rank).second;
    if (logs[i].over && !spared) old.push_back(i);
  }
  return old;
}

}  // namespace

std::vector<size_t> LogsToRemove(const std::vector<StoredLog>& logs, uint64_t most_bytes) {
  std::vector<log::Identity> identities;
  std::ranges::transform(logs, std::back_inserter(identities), &StoredLog::identity);
  // A part of a clean run would only look as if ranks were missing, so those go whole. Of a run
  // that failed, the logs that say most go last.
  std::vector<Run> clean;
  std::vector<Run> failed;
  uint64_t bytes = 0;
  for (const Run& run : GroupIntoRuns(identities)) {
    Run old = OldLogs(logs, run);
    for (const size_t i : old) bytes += logs[i].bytes;
    if (std::ranges::all_of(old, [&](size_t i) { return IsClean(logs[i]); })) {
      clean.push_back(std::move(old));
      continue;
    }
    std::ranges::stable_sort(old, {}, [&](size_t i) {
      const StoredLog& log = logs[i];
      const bool telling = log.has_failure || ExitedWithError(log);
      return std::tuple(log.has_failure, telling, !IsClean(log),
                        telling ? UINT64_MAX - log.identity.last_ns : 0);
    });
    for (const size_t i : old) failed.push_back({i});
  }

  std::vector<size_t> doomed;
  for (const std::vector<Run>* tier : {&clean, &failed}) {
    for (const Run& together : *tier) {
      if (bytes <= most_bytes) return doomed;
      for (const size_t i : together) bytes -= logs[i].bytes;
      doomed.insert(doomed.end(), together.begin(), together.end());
    }
  }
  return doomed;
}

}  // namespace gpuguard::diagnose

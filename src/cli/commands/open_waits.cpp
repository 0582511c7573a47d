#include "cli/commands/open_waits.h"

#include <chrono>
#include <map>
#include <thread>

#include "analysis/diagnose/hangs.h"
#include "base/clock.h"
#include "cli/commands/read_limits.h"

namespace gpuguard::cli {
namespace {

// None where the process's own watchdog is the judge.
std::vector<diagnose::Waiter> UnwatchedWaiters(const std::string& file) {
  try {
    const ReadLimits in_case_it_shrinks(file);
    const log::Snapshot log = log::ReadFile(file, log::Parts::kWithoutEvents);
    const log::Waits waits = log::ReadWaits(log);
    if (!log.running || log.suspended || waits.summary.limit_ns != 0) return {};
    return diagnose::WaitersOf(log, waits);
  } catch (const log::ReadError&) {
    return {};
  }
}

}  // namespace

void WatchOpenWaits(const std::vector<log::Identity>& logs) {
  // For each file, the polls that each wait had made at first.
  std::map<std::string, std::map<uint64_t, uint64_t>> undecided;
  for (const log::Identity& log : logs) {
    if (log.state != log::State::kRunning) continue;
    for (const diagnose::Waiter& waiter : UnwatchedWaiters(log.path)) {
      undecided[log.path][waiter.id] = waiter.polls;
    }
  }
  // Even an old wait gets one pause: its process may have been resumed a moment ago.
  for (const Deadline deadline(2 * log::kDefaultHangNs); !undecided.empty() && deadline.Pause();) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    std::erase_if(undecided, [](const auto& entry) {
      const auto& polls = entry.second;
      for (const diagnose::Waiter& waiter : UnwatchedWaiters(entry.first)) {
        const auto before = polls.find(waiter.id);
        if (before == polls.end()) continue;
        const bool goes_on = waiter.polls == 0 || waiter.polls != before->second;
        return goes_on && waiter.waited_ns >= log::kDefaultHangNs;
      }
      return true;
    });
  }
}

}  // namespace gpuguard::cli

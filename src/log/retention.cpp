#include "log/retention.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>

#include "log/runs.h"

namespace gpuguard::log {
namespace {

// A rank's later processes are not spared, or a job that keeps starting them would fill the disk.
Run OldLogs(const std::vector<StoredLog>& logs, std::span<const Identity> numbered,
            const Run& run) {
  const bool live =
      std::ranges::any_of(run, [&](size_t i) { return logs[i].identity.state == State::kRunning; });
  std::set<int32_t> ranks;
  Run old;
  for (const size_t i : run) {
    const int32_t rank = numbered[i].rank;
    const bool spared = live && rank >= 0 && ranks.insert(rank).second;
    if (logs[i].over && !spared) old.push_back(i);
  }
  return old;
}

// No one notion of "the same failure" would do: restarts change the command or the job, or meet one
// fault at other calls.
struct Novelty {
  bool new_place = false;  // No earlier log has this error there, whatever its command and job.
  int respects = 0;        // In which it is the first; 0 for a mere repeat.
};

std::vector<Novelty> Novelties(const std::vector<StoredLog>& logs) {
  Run order(logs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return logs[i].outcome.time_ns; });
  using Kind = std::tuple<int, Severity, int, uint64_t, std::string_view, std::string_view>;
  std::set<Kind> seen;
  std::vector<Novelty> novelties(logs.size());
  for (const size_t i : order) {
    const Outcome& outcome = logs[i].outcome;
    if (outcome.severity == Severity::kClean) continue;
    int respect = 0;
    const auto count = [&](uint64_t place, std::string_view command, std::string_view job) {
      const Kind kind(respect++, outcome.severity, outcome.error, place, command, job);
      const bool first = seen.insert(kind).second;
      novelties[i].respects += first ? 1 : 0;
      return first;
    };
    const Identity& log = logs[i].identity;
    count(0, {}, {});
    count(0, log.command, {});
    novelties[i].new_place = count(outcome.place, {}, {});
    count(outcome.place, log.command, {});
    count(outcome.place, log.command, log.job);
  }
  return novelties;
}

// Logs that go together. The order of the members is the order of their worth.
struct Candidate {
  auto worth() const {
    return std::tie(is_failure, novelty.new_place, novelty.respects, severity, in_bad_run, run);
  }

  bool is_failure = false;
  Novelty novelty{};
  Severity severity = Severity::kClean;
  bool in_bad_run = false;
  size_t run = 0;
  Run logs;
};

std::vector<Candidate> LeastWorthFirst(const std::vector<StoredLog>& logs) {
  std::vector<Identity> identities;
  std::ranges::transform(logs, std::back_inserter(identities), &StoredLog::identity);
  NumberWorkers(identities);
  const std::vector<Novelty> novelties = Novelties(logs);
  const auto is_clean = [&](size_t i) { return logs[i].outcome.severity == Severity::kClean; };
  std::vector<Candidate> candidates;
  size_t number = 0;
  for (const Run& run : GroupIntoRuns(identities)) {
    ++number;
    Run old = OldLogs(logs, identities, run);
    // A part of a clean run would only look as if ranks were missing.
    if (std::ranges::all_of(old, is_clean)) {
      candidates.push_back({.run = number, .logs = std::move(old)});
      continue;
    }
    std::ranges::stable_sort(old, std::greater{},
                             [&](size_t i) { return logs[i].outcome.time_ns; });
    for (const size_t i : old) {
      const Severity severity = logs[i].outcome.severity;
      const bool is_failure = severity >= Severity::kUnfinished ||
                              (severity == Severity::kSurvived && novelties[i].new_place);
      candidates.push_back({is_failure, novelties[i], severity, true, number, {i}});
    }
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::worth);
  return candidates;
}

}  // namespace

std::vector<size_t> LogsToRemove(const std::vector<StoredLog>& logs, RetentionLimits limits) {
  const std::vector<Candidate> candidates = LeastWorthFirst(logs);
  uint64_t charged = 0;
  uint64_t held = 0;
  for (const Candidate& candidate : candidates) {
    for (const size_t i : candidate.logs) {
      charged += logs[i].charge;
      held += logs[i].bytes;
    }
  }
  uint64_t freed = 0;
  std::vector<size_t> doomed;
  for (const Candidate& candidate : candidates) {
    const bool precious = candidate.is_failure && candidate.novelty.respects != 0 &&
                          held - freed <= limits.bytes_for_firsts;
    if (charged <= limits.most_charged && (precious || freed >= limits.bytes_to_free)) break;
    for (const size_t i : candidate.logs) {
      charged -= logs[i].charge;
      freed += logs[i].bytes;
      doomed.push_back(i);
    }
  }
  return doomed;
}

}  // namespace gpuguard::log

#include "log/runs.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

namespace gpuguard::log {
namespace {

constexpr uint64_t kMinuteNs = 60'000'000'000;
// A host that takes local time for UTC is wrong by most of a day.
constexpr uint64_t kWorstClockNs = kMinuteNs * 60 * 24;
// How many runs of one job name are tried for each part, which keeps the cost in proportion.
constexpr size_t kCandidates = 16;

struct Part {
  Part(size_t index, const Identity& log)
      : logs{index},
        ranks{log.rank},
        hosts{log.host},
        begin_ns(log.loaded_ns),
        end_ns(log.until_ns()),
        world_size(log.world_size),
        restarts(log.restarts) {}

  void Take(const Part& other) {
    logs.insert(logs.end(), other.logs.begin(), other.logs.end());
    ranks.insert(other.ranks.begin(), other.ranks.end());
    hosts.insert(other.hosts.begin(), other.hosts.end());
    begin_ns = std::min(begin_ns, other.begin_ns);
    end_ns = std::max(end_ns, other.end_ns);
    world_size = std::max(world_size, other.world_size);
  }

  Run logs;
  std::set<int32_t> ranks;
  std::set<std::string_view> hosts;
  uint64_t begin_ns;
  uint64_t end_ns;
  uint32_t world_size;
  uint32_t restarts;
};

template <class Set>
bool Intersect(const Set& a, const Set& b) {
  const Set& large = a.size() < b.size() ? b : a;
  return std::ranges::any_of(a.size() < b.size() ? a : b,
                             [&](const auto& item) { return large.contains(item); });
}

uint64_t Gap(const Part& a, const Part& b) {
  const uint64_t begin_ns = std::max(a.begin_ns, b.begin_ns);
  return begin_ns - std::min({begin_ns, a.end_ns, b.end_ns});
}

// A process group, and a parent with its children, on one host. `order` is oldest first.
std::vector<Part> Families(std::span<const Identity> logs, const Run& order) {
  using Key = std::tuple<std::string_view, int32_t, uint32_t, int32_t>;
  std::map<Key, size_t> by_group;
  std::map<Key, size_t> by_pid;
  std::vector<Part> families;
  for (const size_t index : order) {
    const Identity& log = logs[index];
    const auto key = [&log](int32_t id) { return Key(log.host, log.rank, log.restarts, id); };
    const Part part(index, log);
    size_t home = families.size();
    if (const auto group = by_group.find(key(log.process_group));
        log.pid != 0 && group != by_group.end() && Gap(families[group->second], part) == 0) {
      home = group->second;
    }
    // A parent that was killed lived on after its last call, for an unknown time.
    if (const auto parent = by_pid.find(key(log.parent_pid));
        log.parent_pid != 0 && parent != by_pid.end() &&
        (log.rank >= 0 || Gap(families[parent->second], part) == 0)) {
      home = parent->second;
    }
    if (home == families.size()) {
      families.push_back(part);
    } else {
      families[home].Take(part);
    }
    by_group[key(log.process_group)] = by_pid[key(log.pid)] = home;
  }
  return families;
}

// Each part joins the oldest recent one that lacks its ranks and that `fits`.
std::vector<Part> Join(std::vector<Part> parts, bool (*fits)(const Part&, const Part&)) {
  std::vector<Part> runs;
  for (Part& part : parts) {
    const auto recent = std::span(runs).last(std::min(runs.size(), kCandidates));
    const auto home = std::ranges::find_if(recent, [&](const Part& run) {
      const bool same_size =
          run.world_size == part.world_size || run.world_size == 0 || part.world_size == 0;
      return same_size && fits(run, part) && !Intersect(run.ranks, part.ranks);
    });
    if (home == recent.end()) {
      runs.push_back(std::move(part));
    } else {
      home->Take(part);
    }
  }
  return runs;
}

bool LivedSideBySide(const Part& a, const Part& b) {
  return Gap(a, b) == 0 && !Intersect(a.hosts, b.hosts);
}

// A job's name may be used again, so each rank that returns begins another run. The surest
// matches are made first.
std::vector<Part> Attempts(std::vector<Part> parts) {
  parts = Join(std::move(parts), [](const Part& a, const Part& b) {
    return a.restarts == b.restarts && Gap(a, b) == 0;
  });
  parts = Join(std::move(parts), [](const Part& a, const Part& b) {
    return a.restarts == b.restarts &&
           Gap(a, b) <= (Intersect(a.hosts, b.hosts) ? kMinuteNs : kWorstClockNs);
  });
  // torchrun counts a restart only on the hosts whose own workers failed.
  return Join(std::move(parts), LivedSideBySide);
}

// The host that the ranks meet at may be "localhost" to itself and have other names elsewhere.
// Takes the attempts that lack ranks, by the port in their job's name, and joins those that make a
// whole.
void JoinAcrossSpellings(std::span<const Identity> logs, std::vector<Part>& attempts) {
  const auto is_whole = [](const Part& part) { return part.ranks.size() >= part.world_size; };
  std::map<std::string_view, std::vector<Part>> by_port;
  std::erase_if(attempts, [&](const Part& part) {
    const std::string_view job = logs[part.logs[0]].job;
    if (is_whole(part) || job.find(':') == std::string_view::npos) return false;
    by_port[job.substr(job.rfind(':'))].push_back(part);
    return true;
  });
  for (auto& [port, parts] : by_port) {
    std::ranges::stable_sort(parts, {}, &Part::begin_ns);
    std::set<size_t> joined;
    for (Part& run : Join(parts, LivedSideBySide)) {
      if (!is_whole(run)) continue;
      joined.insert(run.logs.begin(), run.logs.end());
      attempts.push_back(std::move(run));
    }
    for (Part& part : parts) {
      if (!joined.contains(part.logs[0])) attempts.push_back(std::move(part));
    }
  }
}

// Where a process with no rank may find the job that it launched, or that launched it.
class Kin {
 public:
  void Add(const Identity& log, size_t run) {
    index_[{log.host, kGroup, log.process_group}][log.loaded_ns] = run;
    index_[{log.host, kPid, log.pid}][log.loaded_ns] = run;
    if (log.parent_pid != 0) index_[{log.host, kParent, log.parent_pid}][log.loaded_ns] = run;
  }

  // The last relatives to start before `log` ended.
  std::vector<size_t> RunsNear(const Identity& log) const {
    std::vector<size_t> runs;
    for (const Key& key : {Key(log.host, kGroup, log.process_group),
                           Key(log.host, kPid, log.parent_pid), Key(log.host, kParent, log.pid)}) {
      const auto found = index_.find(key);
      if (found == index_.end()) continue;
      const auto after = found->second.upper_bound(log.until_ns());
      if (after != found->second.begin()) runs.push_back(std::prev(after)->second);
    }
    return runs;
  }

 private:
  enum Tie { kGroup, kPid, kParent };
  using Key = std::tuple<std::string_view, Tie, int32_t>;

  std::map<Key, std::map<uint64_t, size_t>> index_;
};

// A log that is cut short keeps its rank but loses its names. It takes the job of the nearest like
// it.
std::string_view JobOf(std::span<const Identity> logs, const Run& order, size_t place) {
  const Identity& log = logs[order[place]];
  for (size_t away = 1; log.job == kLostText && away <= kCandidates; ++away) {
    for (const size_t near : {place - away, place + away}) {
      if (near >= order.size()) continue;
      const Identity& other = logs[order[near]];
      if (other.rank >= 0 && other.world_size == log.world_size && other.job != kLostText) {
        return other.job;
      }
    }
  }
  return log.job;
}

// Lightning's first worker starts the others, and may have used the GPU before it numbered itself.
void RecogniseFirstWorkers(std::span<Identity> logs) {
  std::map<std::pair<std::string_view, int32_t>, std::vector<const Identity*>> children;
  for (const Identity& log : logs) {
    if (log.local_rank >= 0) children[{log.host, log.parent_pid}].push_back(&log);
  }
  for (Identity& log : logs) {
    const auto found = children.find({log.host, log.pid});
    if (log.local_rank >= 0 || log.pid == 0 || found == children.end()) continue;
    const Identity& child = *std::ranges::min(found->second, {}, &Identity::local_rank);
    if (child.local_rank == 0 || child.boot != log.boot || child.loaded_ns < log.loaded_ns ||
        child.process_group != log.process_group) {
      continue;
    }
    log.job = child.job;
    log.world_size = child.world_size;
    log.node_rank = child.node_rank;
    log.local_rank = 0;
    log.rank = std::max(child.rank - child.local_rank, -1);
  }
}

}  // namespace

std::optional<int32_t> WorkersPerNode(uint32_t world_size, int32_t node_rank, int32_t local_rank) {
  std::set<int64_t> fitting;
  for (int64_t divisor = 1; divisor * divisor <= world_size; ++divisor) {
    if (world_size % divisor != 0) continue;
    for (const int64_t workers : {divisor, world_size / divisor}) {
      if (workers > local_rank && world_size / workers > node_rank) fitting.insert(workers);
    }
  }
  if (fitting.size() != 1 || world_size > INT32_MAX) return std::nullopt;
  return static_cast<int32_t>(*fitting.begin());
}

void NumberWorkers(std::span<Identity> logs) {
  RecogniseFirstWorkers(logs);
  std::map<std::pair<std::string_view, uint32_t>, std::vector<Identity*>> jobs;
  for (Identity& log : logs) {
    if (log.node_rank >= 0 && log.local_rank >= 0) jobs[{log.job, log.world_size}].push_back(&log);
  }
  for (const auto& [job, workers] : jobs) {
    const int32_t node = std::ranges::max(workers, {}, &Identity::node_rank)->node_rank;
    const int32_t local = std::ranges::max(workers, {}, &Identity::local_rank)->local_rank;
    // Several nodes that each show only their first worker most likely have no other.
    const bool one_each =
        local == 0 && std::ranges::count(workers, node, &Identity::node_rank) < std::ssize(workers);
    const int64_t per_node =
        job.second != 0 ? WorkersPerNode(job.second, node, local).value_or(one_each ? 1 : 0)
                        : local + int64_t{1};
    if (per_node == 0 || node * per_node + local > INT32_MAX) continue;
    for (Identity* log : workers) {
      if (log->rank < 0)
        log->rank = static_cast<int32_t>(log->node_rank * per_node + log->local_rank);
    }
  }
}

std::vector<Run> GroupIntoRuns(std::span<const Identity> logs) {
  Run order(logs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](size_t i) { return std::pair(logs[i].loaded_ns, logs[i].start_ns); });
  std::map<std::string_view, Run> by_job;
  Run unranked;
  for (size_t place = 0; place < order.size(); ++place) {
    const size_t i = order[place];
    (logs[i].rank >= 0 ? by_job[JobOf(logs, order, place)] : unranked).push_back(i);
  }

  std::vector<Part> parts;
  for (const auto& [job, ranks] : by_job) {
    std::ranges::move(Attempts(Families(logs, ranks)), std::back_inserter(parts));
  }
  JoinAcrossSpellings(logs, parts);
  Kin kin;
  for (size_t run = 0; run < parts.size(); ++run) {
    for (const size_t i : parts[run].logs) kin.Add(logs[i], run);
  }
  for (Part& family : Families(logs, unranked)) {
    const std::vector<size_t> near = kin.RunsNear(logs[family.logs[0]]);
    const auto home =
        std::ranges::find_if(near, [&](size_t run) { return Gap(parts[run], family) == 0; });
    if (home == near.end()) {
      parts.push_back(std::move(family));
    } else {
      parts[*home].Take(family);
    }
  }

  const auto age = [&](size_t i) { return std::pair(logs[i].start_ns, i); };
  std::vector<Run> runs;
  for (Part& part : parts) {
    std::ranges::sort(part.logs, {}, age);
    runs.push_back(std::move(part.logs));
  }
  std::ranges::sort(runs, {}, [&](const Run& run) { return age(run[0]); });
  return runs;
}

}  // namespace gpuguard::log

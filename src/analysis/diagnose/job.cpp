#include "analysis/diagnose/job.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "log/runs.h"

namespace gpuguard::diagnose {
namespace {

// If one host's ranks seem to have run this long before or after the others, its clock is off.
constexpr uint64_t kLongestStaggerNs = 60'000'000'000;

struct Clock {
  uint64_t begin_ns = UINT64_MAX;
  uint64_t end_ns = 0;
  uint64_t ahead_ns = 0;  // Modulo 2^64.
};

// By the host's name and its boot, since containers on different machines may share a name.
class Clocks {
 public:
  explicit Clocks(const std::vector<Member>& members) {
    for (const Member& member : members) {
      Clock& clock = clocks_[KeyOf(member)];
      clock.begin_ns = std::min(clock.begin_ns, member.identity.loaded_ns);
      clock.end_ns = std::max(clock.end_ns, member.identity.until_ns());
    }
    std::vector<Clock> all;
    for (const auto& [key, clock] : clocks_) all.push_back(clock);
    std::ranges::sort(all, {}, &Clock::begin_ns);
    const Clock usual = all.at((all.size() - 1) / 2);
    for (auto& [key, clock] : clocks_) {
      const uint64_t begin_ns = std::max(clock.begin_ns, usual.begin_ns);
      if (begin_ns - std::min({begin_ns, clock.end_ns, usual.end_ns}) > kLongestStaggerNs) {
        clock.ahead_ns = clock.begin_ns - usual.begin_ns;
      }
    }
  }

  size_t size() const { return clocks_.size(); }
  const Clock& Of(const Member& member) const { return clocks_.at(KeyOf(member)); }
  uint64_t Corrected(const Member& member) const { return member.time_ns - Of(member).ahead_ns; }
  uint64_t SinceStart(const Member& member) const { return member.time_ns - Of(member).begin_ns; }

  std::vector<ClockOffset> Offsets() const {
    std::vector<ClockOffset> offsets;
    for (const auto& [key, clock] : clocks_) {
      if (clock.ahead_ns == 0) continue;
      offsets.push_back({std::string(key.first), static_cast<int64_t>(clock.ahead_ns)});
    }
    return offsets;
  }

 private:
  using Key = std::pair<std::string_view, std::string_view>;
  static Key KeyOf(const Member& member) { return {member.identity.host, member.identity.boot}; }

  std::map<Key, Clock> clocks_;
};

// Members are ordered by this first, and by time only among equals.
auto Severity(const Member& member) { return std::pair(member.role, member.minor); }

std::vector<Group> Fold(const std::vector<Member>& members, const std::vector<size_t>& order) {
  std::vector<Group> groups;
  std::map<std::pair<Role, std::string_view>, size_t> index;
  for (const size_t i : order) {
    const Member& member = members[i];
    const auto alike = index.find({member.role, member.alias});
    const size_t group =
        index
            .try_emplace(
                {member.role, member.description},
                alike != index.end() && !member.alias.empty() ? alike->second : groups.size())
            .first->second;
    if (!member.alias.empty()) index.try_emplace({member.role, member.alias}, group);
    if (group == groups.size()) groups.emplace_back();
    groups[group].push_back(i);
  }
  return groups;
}

std::vector<Rival> RivalsOf(const std::vector<Member>& members, const std::vector<size_t>& order,
                            const Clocks& clocks) {
  const Member& first = members[order[0]];
  std::set<const Clock*> seen = {&clocks.Of(first)};
  std::vector<Rival> rivals;
  for (const size_t i : order) {
    const Member& other = members[i];
    if (Severity(other) != Severity(first) || !seen.insert(&clocks.Of(other)).second) continue;
    rivals.push_back({i, clocks.Corrected(other) - clocks.Corrected(first),
                      clocks.SinceStart(other) < clocks.SinceStart(first)});
  }
  return rivals;
}

std::vector<size_t> Awaited(const std::vector<Member>& members) {
  const bool collective = std::ranges::any_of(members, &Member::in_collective);
  const auto waits = [collective](const Member& member) {
    return collective ? member.in_collective : member.role == Role::kWaiting;
  };
  // A rank's helper processes have its number too.
  std::set<int32_t> waiting;
  for (const Member& member : members) {
    if (waits(member)) waiting.insert(member.identity.rank);
  }
  std::vector<size_t> awaited;
  for (size_t i = 0; i < members.size() && !waiting.empty(); ++i) {
    const int32_t rank = members[i].identity.rank;
    if (rank >= 0 && !waiting.contains(rank) && members[i].role != Role::kUnknown) {
      awaited.push_back(i);
    }
  }
  return awaited;
}

// With no world size, only the gaps below the highest rank are known.
std::vector<RankRange> Missing(const std::vector<RankRange>& present, uint32_t world_size) {
  std::vector<RankRange> missing;
  int64_t next = 0;
  const auto skip_to = [&](int64_t rank) {
    if (rank > next)
      missing.push_back({static_cast<int32_t>(next), static_cast<int32_t>(rank - 1)});
  };
  for (const RankRange& range : present) {
    skip_to(range.first);
    next = int64_t{range.last} + 1;
  }
  skip_to(std::min<int64_t>(world_size, INT32_MAX));
  return missing;
}

}  // namespace

bool Job::has_ranks() const {
  return std::ranges::any_of(members, [](const Member& one) { return one.identity.rank >= 0; });
}

bool Job::has_findings() const { return std::ranges::any_of(members, &Member::has_findings); }

bool Job::running() const {
  return std::ranges::any_of(
      members, [](const Member& one) { return one.identity.state == log::State::kRunning; });
}

Role Job::outcome() const {
  const Member& lead = members[groups.at(0).at(0)];
  if (lead.role <= Role::kErrorExit) return lead.role;
  if (running()) return lead.role == Role::kWaiting ? Role::kWaiting : Role::kRunning;
  const auto any = [this](log::State state) {
    return std::ranges::any_of(members,
                               [state](const Member& one) { return one.identity.state == state; });
  };
  if (lead.role == Role::kKilled || any(log::State::kVanished)) return Role::kKilled;
  if (lead.role == Role::kWaiting) return Role::kWaiting;
  return any(log::State::kUnknown) ? Role::kUnknown : Role::kFinished;
}

std::vector<RankRange> RanksOf(const Job& job, const std::vector<size_t>& members) {
  std::set<int32_t> ranks;
  for (const size_t i : members) ranks.insert(job.members[i].identity.rank);
  std::vector<RankRange> ranges;
  for (const int32_t rank : ranks) {
    if (rank < 0) continue;
    if (ranges.empty() || ranges.back().last != rank - 1) ranges.push_back({rank, rank});
    ranges.back().last = rank;
  }
  return ranges;
}

Job MergeJob(std::vector<Member> members) {
  Job job;
  job.members = std::move(members);
  for (const Member& member : job.members) {
    const log::Identity& identity = member.identity;
    if (job.id.empty() || job.id == log::kLostText) job.id = identity.job;
    if (job.launcher.empty() || job.launcher == log::kLostText) job.launcher = identity.launcher;
    job.world_size = std::max(job.world_size, identity.world_size);
    job.restarts = std::max(job.restarts, identity.restarts);
  }
  const Clocks clocks(job.members);
  job.hosts = clocks.size();
  job.offsets = clocks.Offsets();

  std::vector<size_t> order(job.members.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    return std::pair(Severity(job.members[i]), clocks.Corrected(job.members[i]));
  });
  job.groups = Fold(job.members, order);
  job.missing = Missing(RanksOf(job, order), job.world_size);
  if (job.members[order[0]].role <= Role::kErrorExit) {
    job.first_failure = order[0];
    job.rivals = RivalsOf(job.members, order, clocks);
  } else {
    job.awaited = Awaited(job.members);
  }
  return job;
}

std::vector<Job> MergeJobs(std::vector<Member> members) {
  std::vector<log::Identity> identities;
  std::ranges::transform(members, std::back_inserter(identities), &Member::identity);
  log::NumberWorkers(identities);
  for (size_t i = 0; i < members.size(); ++i) members[i].identity = identities[i];
  std::vector<Job> jobs;
  for (const log::Run& run : GroupIntoRuns(identities)) {
    std::vector<Member> own;
    for (const size_t i : run) own.push_back(std::move(members[i]));
    jobs.push_back(MergeJob(std::move(own)));
  }
  return jobs;
}

}  // namespace gpuguard::diagnose

#include <set>

#include "analysis/render/event_text.h"
#include "analysis/render/job_text.h"
#include "analysis/render/json.h"

namespace gpuguard::render {
namespace {

using diagnose::Job;
using diagnose::Member;

// The world size is whatever a variable said, so it cannot be trusted to bound a list.
constexpr size_t kMostRanks = size_t{1} << 17;

Json RanksJson(const std::vector<diagnose::RankRange>& ranges) {
  Json json = Json::array();
  for (const auto& [first, last] : ranges) {
    for (int64_t rank = first; rank <= last && json.size() < kMostRanks; ++rank) {
      json.push_back(rank);
    }
  }
  return json;
}

Json FailureJson(const Member& member) {
  Json json = ProcessJson(member.identity);
  json.update({{"log", member.identity.path},
               {"role", diagnose::NameOf(member.role)},
               {"story", member.description},
               {"time", TimeText(member.time_ns)}});
  return json;
}

Json GroupJson(const Job& job, const diagnose::Group& group) {
  std::set<std::string> hosts;
  std::vector<std::string> logs;
  for (const size_t i : group) {
    hosts.insert(job.members[i].identity.host);
    logs.push_back(job.members[i].identity.path);
  }
  const Member& first = job.members[group[0]];
  return {{"role", diagnose::NameOf(first.role)},
          {"story", first.description},
          {"ranks", RanksJson(diagnose::RanksOf(job, group))},
          {"hosts", hosts},
          {"logs", logs}};
}

}  // namespace

Json JobJson(const Job& job) {
  Json json = {{"id", TextOrNull(job.id)},
               {"launcher", TextOrNull(job.launcher)},
               {"world_size", NonZeroOrNull(job.world_size)},
               {"restarts", job.restarts},
               {"started", TimeText(job.members.at(0).identity.start_ns)},
               {"outcome", diagnose::NameOf(job.outcome())},
               {"running", job.running()},
               {"first_failure", nullptr},
               {"groups", ArrayOf(job.groups, [&](auto& group) { return GroupJson(job, group); })},
               {"missing_ranks", RanksJson(job.missing)},
               {"awaited_ranks", RanksJson(diagnose::RanksOf(job, job.awaited))},
               {"clock_offsets", Json::array()},
               {"notes", JobNotes(job)}};
  if (job.first_failure) {
    Json& first = json["first_failure"] = FailureJson(job.members[*job.first_failure]);
    first["rivals"] = Json::array();
    for (const diagnose::Rival& rival : job.rivals) {
      Json& other = first["rivals"].emplace_back(FailureJson(job.members[rival.member]));
      other["later_ns"] = rival.later_ns;
      other["sooner_after_start"] = rival.sooner_after_start;
    }
  }
  for (const auto& [host, ahead_ns] : job.offsets) {
    json["clock_offsets"].push_back({{"host", host}, {"ahead_ns", ahead_ns}});
  }
  return json;
}

}  // namespace gpuguard::render

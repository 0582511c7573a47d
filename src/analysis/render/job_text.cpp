#include "analysis/render/job_text.h"

#include <algorithm>
#include <set>

#include "analysis/render/event_text.h"
#include "analysis/render/text.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

using diagnose::Job;
using diagnose::Member;
using diagnose::RankRange;
using diagnose::Role;

constexpr size_t kMostListed = 3;
constexpr size_t kWidestColumn = 24;

std::string Abridged(std::vector<std::string> items) {
  const size_t all = items.size();
  items.resize(std::min(all, kMostListed));
  return Cat(Join(items, ", "), all > kMostListed ? Cat(" and ", all - kMostListed, " more") : "");
}

bool Any(const Job& job, Role role) {
  return std::ranges::count(job.members, role, &Member::role) != 0;
}

std::string RivalsNote(const Job& job) {
  const diagnose::Rival& nearest = job.rivals[0];
  const auto sooner = std::ranges::find(job.rivals, true, &diagnose::Rival::sooner_after_start);
  const auto name = [&job](const diagnose::Rival& rival) {
    return Cat(MembersText(job, {rival.member}), " on ", HostsText(job, {rival.member}));
  };
  return Cat("Clocks may differ between hosts, so the order is not certain: ", name(nearest),
             " failed ", HumanDuration(nearest.later_ns), " later by its own.",
             sooner != job.rivals.end()
                 ? Cat(" Counted from each host's start, ", name(*sooner), " failed sooner.")
                 : "");
}

std::string OffsetsNote(const Job& job) {
  std::vector<std::string> hosts;
  for (const auto& [host, ahead_ns] : job.offsets) {
    const auto size = static_cast<uint64_t>(ahead_ns);
    hosts.push_back(Cat(Printable(host), " seems ", HumanDuration(ahead_ns < 0 ? 0 - size : size),
                        ahead_ns < 0 ? " behind" : " ahead"));
  }
  return Cat("The clocks disagree, or these are different runs: ", Abridged(hosts),
             ". Times there are counted from the job's start.");
}

void AddTable(Document& document, const Job& job) {
  struct Row {
    std::string who;
    std::string_view role;
    std::string description;
  };
  std::vector<Row> rows;
  for (const diagnose::Group& group : job.groups) {
    const Member& first = job.members[group[0]];
    rows.push_back(
        {MembersText(job, group), diagnose::NameOf(first.role),
         Cat(first.description, job.hosts > 1 ? Cat(" (", HostsText(job, group), ')') : "")});
  }
  if (!job.missing.empty()) rows.push_back({RanksText(job.missing), "missing", "no log"});
  size_t who_width = 0;
  size_t role_width = 0;
  for (const Row& row : rows) {
    if (row.who.size() <= kWidestColumn) who_width = std::max(who_width, row.who.size());
    role_width = std::max(role_width, row.role.size());
  }
  for (const Row& row : rows) {
    document.Item(Padded(row.who, who_width), "  ", Padded(row.role, role_width), "  ",
                  row.description);
  }
}

}  // namespace

std::string RanksText(const std::vector<RankRange>& ranges) {
  std::vector<std::string> parts;
  parts.reserve(ranges.size());
  for (const auto& [first, last] : ranges) {
    parts.push_back(first == last ? Cat(first) : Cat(first, '-', last));
  }
  const bool one = ranges.size() == 1 && ranges[0].first == ranges[0].last;
  return Cat(one ? "rank " : "ranks ", Join(parts, ", "));
}

std::string MembersText(const Job& job, const std::vector<size_t>& members) {
  std::vector<std::string> parts;
  if (const auto ranks = diagnose::RanksOf(job, members); !ranks.empty()) {
    parts.push_back(RanksText(ranks));
  }
  std::vector<std::string> pids;
  for (const size_t i : members) {
    const log::Identity& identity = job.members[i].identity;
    if (identity.rank < 0) pids.push_back(Cat(identity.pid));
  }
  if (!pids.empty()) parts.push_back(Cat(pids.size() == 1 ? "pid " : "pids ", Abridged(pids)));
  return Join(parts, ", ");
}

std::string JobName(const Job& job) {
  return Printable(Cat(job.launcher, job.launcher.empty() ? "" : " ",
                       job.id.empty() ? "job with no id" : "job ", job.id,
                       job.restarts != 0 ? Cat(", restart ", job.restarts) : ""));
}

std::vector<std::string> JobNotes(const Job& job) {
  std::vector<std::string> notes;
  if (job.first_failure && job.members[*job.first_failure].role == Role::kErrorExit) {
    notes.emplace_back(
        "No rank was stopped by a GPU error. This one was the first to exit with an error status; "
        "its own output should say why.");
  }
  if (!job.rivals.empty()) notes.push_back(RivalsNote(job));
  if (!job.offsets.empty()) notes.push_back(OffsetsNote(job));
  if (!job.awaited.empty()) {
    notes.push_back(
        Cat("The others may have been waiting for ", MembersText(job, job.awaited), '.'));
  }
  if (!job.missing.empty()) {
    notes.push_back(
        Cat("A missing rank made no GPU call under the preload, or its log is ",
            "elsewhere or was removed.",
            job.first_failure || job.has_findings() ? " The cause may lie there." : ""));
  }
  const auto partial =
      std::ranges::find(job.members, log::State::kUnknown,
                        [](const Member& member) { return member.identity.state; });
  if (partial != job.members.end()) {
    notes.push_back(Cat("Some logs are copies from before their process ended. To fetch the rest, ",
                        "run gpuguard list on hosts such as ", Printable(partial->identity.host),
                        " once the job is over."));
  }
  return notes;
}

std::string HostsText(const Job& job, const diagnose::Group& group) {
  std::set<std::string> hosts;
  for (const size_t i : group) hosts.insert(Printable(job.members[i].identity.host));
  return Abridged({hosts.begin(), hosts.end()});
}

Document JobLead(const Job& job) {
  Document lead;
  if (job.first_failure) {
    const Member& first = job.members[*job.first_failure];
    lead.Add(Style::kFailure, "First failure: ", ProcessText(first.identity), ", at ",
             TimeText(first.time_ns));
    lead.Item(first.description);
  } else if (Any(job, Role::kWaiting) || Any(job, Role::kKilled)) {
    lead.Add(Style::kWarning,
             "No log shows a failure of its own: ranks only waited or were killed.");
  } else if (job.has_findings()) {
    lead.Plain("No finding stopped a rank.");
  } else if (job.running() || (job.missing.empty() && !Any(job, Role::kUnknown))) {
    lead.Add(Style::kGood, job.running() ? "No failure so far." : "No failure found.");
  } else {
    lead.Add(Style::kWarning, "No failure found in the logs that are here.");
  }
  return lead;
}

std::string JobSize(const Job& job) {
  return Cat(job.world_size != 0 ? ", " + Count(job.world_size, "rank") : "", "; ",
             Count(job.members.size(), "log"), " from ", Count(job.hosts, "host"));
}

Document JobDocument(const Job& job) {
  Document document;
  document.Add(Style::kHeading, "Run: ", JobName(job), JobSize(job));
  document.Append(JobLead(job));
  document.Blank();
  AddTable(document, job);
  const std::vector<std::string> notes = JobNotes(job);
  if (!notes.empty()) document.Blank();
  document.Notes(notes);
  return document;
}

}  // namespace gpuguard::render

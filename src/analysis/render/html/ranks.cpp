#include <algorithm>
#include <map>

#include "analysis/render/html/sections.h"
#include "analysis/render/job_text.h"
#include "base/text.h"

namespace gpuguard::render::html {
namespace {

using diagnose::Job;
using diagnose::Role;

constexpr size_t kMostNumberedCells = 64;
constexpr size_t kMostCells = 4096;
constexpr size_t kMostGroups = 50;
constexpr size_t kRanksWidth = 120;

Html Cells(const Job& job) {
  // A rank may have several processes. The gravest role stands for it.
  std::map<int64_t, std::optional<Role>> ranks;
  for (const diagnose::Member& member : job.members) {
    if (member.identity.rank < 0) continue;
    std::optional<Role>& role = ranks[member.identity.rank];
    role = std::min(role.value_or(member.role), member.role);
  }
  for (const auto& [first, last] : job.missing) {
    for (int64_t rank = first; rank <= last && ranks.size() <= kMostCells; ++rank) ranks[rank];
  }
  if (ranks.empty() || ranks.size() > kMostCells) return {};

  const bool dense = ranks.size() > kMostNumberedCells;
  Html cells;
  for (const auto& [rank, role] : ranks) {
    const std::string_view name = role ? NameOf(*role) : "missing";
    cells.Add(Html::Element("span", {{"class", name}, {"title", Cat("rank ", rank, ": ", name)}},
                            dense ? "" : Cat(rank)));
  }
  return Tag("div", dense ? "ranks dense" : "ranks", cells);
}

Html GroupRow(std::string_view who, std::string_view role, const Html& description) {
  return Tag("div", Cat("group ", role), Tag("span", "who", Shorten(who, kRanksWidth)),
             Tag("span", "role", Tag("i", role), role), Tag("span", "", description));
}

}  // namespace

Html Ranks(const Job& job) {
  Html card = Tag("p", "title", Tag("strong", "", job.has_ranks() ? JobName(job) : "Run"),
                  Tag("span", "faint", JobSize(job)));
  card.Add(Cells(job));
  for (const auto& group : std::span(job.groups).first(std::min(job.groups.size(), kMostGroups))) {
    const diagnose::Member& first = job.members[group[0]];
    Html description;
    if (group[0] == job.first_failure) {
      const std::string who = group.size() > 1 ? ": " + MembersText(job, {group[0]}) : "";
      description.Add(Tag("b", "badge", "first failure", who), " ");
    }
    description.Add(first.description,
                    job.hosts > 1 ? Tag("small", "", " on ", HostsText(job, group)) : Html());
    card.Add(GroupRow(MembersText(job, group), NameOf(first.role), description));
  }
  if (!job.missing.empty()) {
    card.Add(GroupRow(RanksText(job.missing), "missing", Html().Add("no log")));
  }
  card.Add(LeftOut(job.groups.size(), kMostGroups, "more group", "report"));
  for (const std::string& note : JobNotes(job)) card.Add(Tag("p", "remark", note));
  return Tag("div", "card", card);
}

}  // namespace gpuguard::render::html

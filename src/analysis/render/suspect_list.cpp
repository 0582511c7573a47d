#include "analysis/render/suspect_list.h"

#include <algorithm>

#include "analysis/render/event_text.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

constexpr size_t kScreenLines = 48;
constexpr size_t kPackedWidth = 200;
constexpr size_t kNameDepth = 4;

struct Group {
  SiteLine line;
  std::vector<std::pair<std::string, uint64_t>> names;
};

std::vector<Group> GroupByLine(std::span<const diagnose::Suspect> suspects, SiteNamer& namer) {
  std::vector<log::Unfinished> oldest_first;
  for (const diagnose::Suspect& suspect : suspects) oldest_first.push_back(suspect.calls);
  std::ranges::stable_sort(oldest_first, {}, [](const log::Unfinished& calls) {
    return std::pair(calls.shown.sequence, calls.node);
  });
  std::vector<Group> groups;
  for (const log::Unfinished& calls : oldest_first) {
    const SiteLine line = namer.Lines(calls.shown, 1)[0];
    auto group = std::ranges::find(groups, line.Text(), [](auto& g) { return g.line.Text(); });
    if (group == groups.end()) group = groups.insert(group, {line, {}});
    const std::string name = SuspectName(calls, namer, kVerdictNameWidth);
    auto same = std::ranges::find(group->names, name, [](auto& entry) { return entry.first; });
    if (same == group->names.end()) same = group->names.insert(same, {name, 0});
    same->second += calls.count;
  }
  return groups;
}

Document LayOut(const std::vector<Group>& groups, bool packed) {
  Document list;
  for (const Group& group : groups) {
    list.Detail("at ", group.line.Text()).aside = packed ? "" : group.line.source;
    for (const auto& [name, count] : group.names) {
      const std::string item = name + Repeats(count);
      if (packed && list.lines.back().Text().size() + item.size() + 3 <= kPackedWidth) {
        list.lines.back().text += " | " + item;
      } else {
        list.Detail(item).depth = kNameDepth;
      }
    }
  }
  return list;
}

}  // namespace

std::string SuspectName(const log::Unfinished& calls, const SiteNamer& namer, size_t limit) {
  const Op op = calls.shown.op;
  if (calls.nodes == 0 || op == Op::kLaunch) return WorkName(calls.shown, namer, limit);
  return op == Op::kGraphLaunch ? "a node that cannot be looked into"
                                : Cat("a graph's ", KindOf(op));
}

Document SuspectsByLine(std::span<const diagnose::Suspect> suspects, SiteNamer& namer) {
  const std::vector<Group> groups = GroupByLine(suspects, namer);
  Document list = LayOut(groups, false);
  std::vector<Line>& lines = list.lines;
  if (lines.size() > kScreenLines) list = LayOut(groups, true);
  if (lines.size() <= kScreenLines) return list;

  // An error tends to show soon after its fault, so the newest matter as much as the oldest. The
  // cut ends at a heading if it can, so that no name seems to belong to another line.
  const auto from = lines.begin() + kScreenLines / 2;
  const auto earliest = lines.end() - kScreenLines / 2;
  auto to =
      std::find_if(earliest, lines.end(), [](const Line& line) { return line.depth < kNameDepth; });
  if (to == lines.end()) to = earliest;
  *from = {.depth = 2,
           .text = Cat("... ", Count(to - from, "line"),
                       " left out here; the full report has them all")};
  lines.erase(from + 1, to);
  return list;
}

}  // namespace gpuguard::render

#include "analysis/render/suspect_list.h"

#include <algorithm>
#include <set>

#include "analysis/diagnose/layers.h"
#include "analysis/render/event_text.h"
#include "analysis/render/layer_text.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

constexpr size_t kScreenLines = 48;
constexpr size_t kPackedWidth = 200;
constexpr size_t kNameDepth = 4;

struct Work {
  std::string name;
  uint64_t count = 0;
  std::set<std::string> layers = {};
};

struct Group {
  std::string place;
  std::string source;
  std::vector<Work> work = {};
};

std::string LayersText(const std::set<std::string>& layers) {
  constexpr size_t kMostListed = 2;
  if (layers.empty() || layers.contains("")) return {};
  std::set<std::string> shown = layers;
  if (shown.size() > kMostListed) {
    shown.clear();
    for (const std::string& layer : layers) shown.insert(diagnose::PatternOf(layer));
  }
  if (shown.size() > kMostListed) return Cat("in ", *shown.begin(), " and others");
  return "in " + Join({shown.begin(), shown.end()}, " and ");
}

std::vector<Group> GroupByLine(std::span<const diagnose::Suspect> suspects, SiteNamer& namer) {
  std::vector<log::Unfinished> oldest_first;
  for (const diagnose::Suspect& suspect : suspects) oldest_first.push_back(suspect.calls);
  std::ranges::stable_sort(oldest_first, {}, [](const log::Unfinished& calls) {
    return std::pair(calls.shown.sequence, calls.node);
  });
  std::vector<Group> groups;
  for (const log::Unfinished& calls : oldest_first) {
    const SiteLine line = TellingLine(calls.shown, namer);
    const std::string place =
        Cat(line.Text(), ForwardSite(calls.shown, namer.heap()) ? " (backward)" : "");
    auto group = std::ranges::find(groups, place, &Group::place);
    if (group == groups.end()) group = groups.insert(group, {place, line.source});
    const std::string name = SuspectName(calls, namer, kVerdictNameWidth);
    auto same = std::ranges::find(group->work, name, &Work::name);
    if (same == group->work.end()) same = group->work.insert(same, {name});
    same->count += calls.count;
    same->layers.insert(LayerName(calls.shown, namer.heap()));
  }
  return groups;
}

Document LayOut(const std::vector<Group>& groups, bool packed) {
  Document list;
  for (const Group& group : groups) {
    list.Detail("at ", group.place).aside = packed ? "" : group.source;
    for (const auto& [name, count, layers] : group.work) {
      const std::string item = name + Repeats(count);
      if (packed && list.lines.back().Text().size() + item.size() + 3 <= kPackedWidth) {
        list.lines.back().text += " | " + item;
      } else {
        Line& line = list.Detail(item);
        line.depth = kNameDepth;
        if (!packed) line.aside = LayersText(layers);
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

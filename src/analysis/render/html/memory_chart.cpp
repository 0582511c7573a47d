#include <algorithm>
#include <cmath>

#include "analysis/render/html/sections.h"
#include "analysis/render/memory_text.h"
#include "base/text.h"

namespace gpuguard::render::html {
namespace {

constexpr size_t kMostPlaces = 12;
constexpr size_t kChartedSites = 7;  // The style sheet has as many colours.
constexpr int kPlotHeight = 1000;
constexpr size_t kSiteWidth = 200;

// One column for each stretch of the run, and one for what was held at the end.
std::vector<double> Columns(const SiteRow& row) {
  std::vector<double> columns(row.floors.begin(), row.floors.end());
  columns.push_back(static_cast<double>(row.held.bytes));
  return columns;
}

// Each layer reaches down to zero, and lies behind those that it is stacked on.
Html Layers(const std::vector<SiteRow>& rows, size_t columns, double scale) {
  std::vector<double> sums(columns);
  Html layers;
  for (size_t index = 0; index < rows.size(); ++index) {
    std::string path = Cat("M0 ", kPlotHeight);
    const std::vector<double> values = Columns(rows[index]);
    for (size_t i = 0; i < columns; ++i) {
      sums[i] += values[i];
      path += Cat('V', std::lround(kPlotHeight * (1 - std::min(sums[i] / scale, 1.0))), "h1");
    }
    layers = Html::Element("path",
                           {{"class", Cat("site", index)}, {"d", Cat(path, 'V', kPlotHeight, 'Z')}},
                           Tag("title", "", Shorten(rows[index].site, kSiteWidth)))
                 .Add(layers);
  }
  return Html::Element(
      "svg", {{"viewBox", Cat("0 0 ", columns, ' ', kPlotHeight)}, {"preserveAspectRatio", "none"}},
      layers);
}

Html Ticks(std::span<const log::Moment> starts, const log::Snapshot& log) {
  Html ticks;
  size_t previous = SIZE_MAX;
  for (size_t i = 0; i < 4 && !starts.empty(); ++i) {
    const size_t column = (starts.size() + 1) * i / 4;
    if (column >= starts.size() || std::exchange(previous, column) == column) continue;
    const uint64_t ns = starts[column].ns;
    ticks.Add(AxisLabel(static_cast<double>(column) / (starts.size() + 1),
                        HumanDuration(ns - std::min(ns, log.header.start_ns)), i % 2 != 0));
  }
  return Tag("svg", "axis", ticks, AxisLabel(1, log.running ? "now" : "end", false));
}

Html Sites(const std::vector<SiteRow>& rows, bool running) {
  Html body;
  for (size_t i = 0; i < rows.size(); ++i) {
    const SiteRow& row = rows[i];
    const bool plain = row.holding == log::Holding::kDevice || row.holding == log::Holding::kNone;
    body.Add(
        Tag("tr", "",
            Tag("td", "", Tag("i", Cat("site", i)), Tag("code", "", Shorten(row.site, kSiteWidth)),
                plain ? Html() : Tag("span", "faint", " ", NameOf(row.holding)),
                row.growing ? Html().Add(" ", Tag("b", "badge open", "keeps growing")) : Html()),
            Tag("td", "number", HumanBytes(row.held.bytes)),
            Tag("td", "number", row.stacks == 1 ? "" : "≥ ", HumanBytes(row.held.peak))));
  }
  return Tag("table", "",
             Tag("tr", "", Tag("th", "", "Allocated at"),
                 Tag("th", "number", running ? "Now" : "At the end"), Tag("th", "number", "Peak")),
             body);
}

Html Place(const diagnose::PlaceHoldings& place, std::span<const log::Moment> starts,
           const log::Snapshot& log, std::optional<uint64_t> failure_ns, SiteNamer& namer) {
  const std::vector<SiteRow> rows = LargestRows(RowsOf(place, namer), kChartedSites);
  const log::Balance& held = place.total.held;
  const size_t columns = starts.size() + 1;
  Html plot = Layers(rows, columns, std::max(static_cast<double>(held.peak), 1.0));
  if (failure_ns) {
    const auto begun =
        std::ranges::count_if(starts, [&](auto& at) { return at.ns <= *failure_ns; });
    plot.Add(Rule(static_cast<double>(begun) / columns, "moment"));
  }
  const std::string title = PlaceTitle(place.total);
  const Html chart = Tag(
      "div", "plot",
      Tag("div", "scale", Tag("span", "", "peak ", HumanBytes(held.peak)), Tag("span", "", "0")),
      Html::Element("svg", {{"class", "areas"}, {"role", "img"}, {"aria-label", title}}, plot),
      Tag("span", ""), Ticks(starts, log));
  return Tag("figure", "",
             Tag("figcaption", "", Tag("strong", "", title), " ",
                 Tag("span", "faint", HumanBytes(held.bytes), " in ", Count(held.blocks, "block"),
                     log.running ? " now" : " at the end")),
             chart, Sites(rows, log.running),
             place.tensors ? Tag("p", "note", CacheText(place.tensors->cache)) : Html());
}

}  // namespace

Html MemoryCharts(const log::Snapshot& log, std::optional<uint64_t> failure_ns, SiteNamer& namer) {
  const auto usage = log::ReadUsage(log);
  if (!usage)
    return Tag("p", "note", "The gpuguard that wrote this log kept no accounts of memory.");
  const std::vector<diagnose::PlaceHoldings> places = diagnose::FindHoldings(*usage, log);
  if (places.empty()) return Tag("p", "note", "Nothing was allocated.");

  Html html = Tag("p", "note", "The whole run, in stretches of equally many calls. Areas show ",
                  Tag("strong", "", "the least that each site held"),
                  " in each, so a brief spike shows only in the peak.",
                  failure_ns ? " The dashed line ends the stretch with the failure." : "");
  const auto starts = std::span(usage->header.starts).first(usage->header.stretches);
  for (const auto& place : std::span(places).first(std::min(places.size(), kMostPlaces))) {
    html.Add(Place(place, starts, log, failure_ns, namer));
  }
  return html.Add(LeftOut(places.size(), kMostPlaces, "more place", "memory"));
}

}  // namespace gpuguard::render::html

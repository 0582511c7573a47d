#include <algorithm>
#include <map>
#include <set>

#include "analysis/render/event_text.h"
#include "analysis/render/html/axis.h"
#include "analysis/render/html/sections.h"
#include "analysis/render/html/window.h"
#include "analysis/render/label_spans.h"
#include "analysis/render/layer_text.h"
#include "analysis/render/live_text.h"
#include "base/text.h"

namespace gpuguard::render::html {
namespace {

constexpr size_t kMostLanes = 12;
constexpr size_t kMostLabelLanes = 3;
constexpr size_t kShortestFold = 3;
constexpr size_t kPlaceWidth = 200;

struct LegendEntry {
  std::string_view style;
  std::string_view meaning;
};

// In the legend's order.
constexpr LegendEntry kLegend[] = {
    {"launch", "launch"},
    {"copy", "copy or set"},
    {"wait", "sync or query"},
    {"memory", "allocation or free"},
    {"other", "other"},
    {"suspect", "suspect"},
    {"unproved", "not proved finished"},
    {"open", "has not returned"},
    {"culprit", "faulting kernel"},
    {"error", "returned an error"},
    {"band", "when it may have run on the GPU"},
    {"cut", "time cut out"},
};

std::string_view StyleOf(const ShownCall& call) {
  switch (call.role) {
    case CallRole::kCulprit:
      return "culprit";
    case CallRole::kSuspect:
      return "suspect";
    case CallRole::kUnproved:
      return "unproved";
    case CallRole::kReporter:
    case CallRole::kFailed:
      return "error";
    case CallRole::kWaiting:
    case CallRole::kOpen:
      return "open";
    case CallRole::kNone:
      break;
  }
  if (IsWork(call.event.op)) return IsLaunch(call.event.op) ? "launch" : "copy";
  const std::string_view kind = KindOf(call.event.op);
  if (kind == "sync" || kind == "query") return "wait";
  return kind == "alloc" || kind == "free" || kind == "map" ? "memory" : "other";
}

bool MayHaveRun(const ShownCall& call) {
  const bool accused = call.role == CallRole::kCulprit || call.role == CallRole::kSuspect ||
                       call.role == CallRole::kUnproved;
  return accused && (call.event.flags & (log::kNoSuspect | log::kRefused)) == 0;
}

struct Lane {
  std::string name;
  std::vector<const ShownCall*> calls;
};

// Streams that the findings name get their own lanes first; those past the limit share one.
std::vector<Lane> LanesOf(const Window& window) {
  std::map<uint32_t, CallRole> streams;
  for (const ShownCall& call : window.calls) {
    CallRole& role = streams[call.event.stream];
    role = std::max(role, call.key ? CallRole::kCulprit : call.role);
  }
  streams.erase(0);
  std::vector<std::pair<uint32_t, CallRole>> ranked(streams.begin(), streams.end());
  std::ranges::stable_sort(ranked, std::greater{}, [](auto& entry) { return entry.second; });
  for (size_t i = kMostLanes; i < ranked.size(); ++i) streams.erase(ranked[i].first);

  std::map<uint64_t, Lane> lanes;
  for (const ShownCall& call : window.calls) {
    const uint32_t stream = call.event.stream;
    const bool lumped = stream != 0 && !streams.contains(stream);
    Lane& lane = lanes[stream == 0 ? UINT64_MAX : lumped ? UINT64_MAX - 1 : stream];
    lane.name = lumped ? Count(ranked.size() - kMostLanes, "other stream") : LaneName(call.event);
    lane.calls.push_back(&call);
  }
  std::vector<Lane> all;
  all.reserve(lanes.size());
  for (auto& [order, lane] : lanes) all.push_back(std::move(lane));
  return all;
}

Axis AxisFor(const Window& window) {
  std::vector<uint64_t> moments;
  for (const ShownCall& call : window.calls) {
    moments.insert(moments.end(), {call.event.start_ns, call.end_ns});
  }
  if (window.failure_ns) moments.push_back(*window.failure_ns);
  return Axis(std::move(moments));
}

class Painter {
 public:
  Painter(const Window& window, SiteNamer& namer, std::string_view id)
      : window_(window), axis_(AxisFor(window)), namer_(namer), id_(id) {}

  Html Chart();
  Html List();

 private:
  std::string Offset(uint64_t ns) const;
  std::string Anchor(const ShownCall& call) const { return Cat(id_, '-', call.event.sequence); }
  std::string Name(const ShownCall& call) const {
    return WorkName(call.event, namer_, kVerdictNameWidth);
  }
  Html Bar(std::string_view style, uint64_t from, uint64_t to, int top, int height,
           std::string_view title = {});
  Html Caption(const ShownCall& call, int baseline) const;
  Html Track(const Lane& lane);
  Html LabelLanes() const;
  Html Legend() const;
  Html Row(const ShownCall& call);

  const Window& window_;
  const Axis axis_;
  SiteNamer& namer_;
  std::string_view id_;
  std::set<std::string_view> styles_;
};

std::string Painter::Offset(uint64_t ns) const {
  const uint64_t zero = window_.zero_ns;
  if (ns == zero) return "0";
  return ns < zero ? "−" + HumanDuration(zero - ns) : "+" + HumanDuration(ns - zero);
}

Html Painter::Bar(std::string_view style, uint64_t from, uint64_t to, int top, int height,
                  std::string_view title) {
  styles_.insert(style);
  const double x = axis_.ShareOf(from);
  // One with no width would not be drawn, not even its outline.
  return Html::Element("rect",
                       {{"class", style},
                        {"x", Percent(x)},
                        {"width", Percent(std::max(axis_.ShareOf(to) - x, 0.0001))},
                        {"y", Cat(top)},
                        {"height", Cat(height)}},
                       title.empty() ? Html() : Tag("title", "", title));
}

Html Painter::Caption(const ShownCall& call, int baseline) const {
  const double x = axis_.ShareOf(call.event.start_ns);
  const std::string_view role = RoleText(call.role, call.event);
  return Html::Element("text",
                       {{"class", Cat("caption ", StyleOf(call))},
                        {"x", Percent(x)},
                        {"y", Cat(baseline)},
                        {"text-anchor", x > 0.5 ? "end" : "start"}},
                       role.empty() ? "failed" : role);
}

Html Painter::Track(const Lane& lane) {
  const ShownCall* work = nullptr;
  const ShownCall* reporter = nullptr;
  for (const ShownCall* call : lane.calls) {
    if (call->key && MayHaveRun(*call) && work == nullptr) work = call;
    if (call->event.sequence == window_.zero_sequence && call->key && !MayHaveRun(*call)) {
      reporter = call;
    }
  }
  const int top = work != nullptr ? 22 : 9;
  const int height = top + (reporter != nullptr ? 38 : 25);

  Html marks;
  const auto oldest =
      std::ranges::find_if(lane.calls, [](auto* call) { return MayHaveRun(*call); });
  if (oldest != lane.calls.end() && window_.unproved_until_ns) {
    marks.Add(Bar("band", (*oldest)->event.start_ns, *window_.unproved_until_ns, top - 4, 24));
  }
  for (const Axis::Cut& cut : axis_.cuts()) {
    marks.Add(
        Bar("cut", cut.from, cut.to, 0, height, HumanDuration(cut.to - cut.from) + " cut out"));
  }
  if (window_.failure_ns) marks.Add(Rule(axis_.ShareOf(*window_.failure_ns), "moment"));
  // What matters is drawn last, on top.
  std::vector<const ShownCall*> calls = lane.calls;
  std::ranges::stable_sort(calls, {}, &ShownCall::role);
  for (const ShownCall* call : calls) {
    const int grow = call->key ? 4 : 0;
    marks.Add(Html::Element("a", {{"href", '#' + Anchor(*call)}, {"tabindex", "-1"}},
                            Bar(StyleOf(*call), call->event.start_ns, call->end_ns, top - grow,
                                16 + 2 * grow, Name(*call))));
  }
  if (work != nullptr) marks.Add(Caption(*work, 13));
  if (reporter != nullptr) marks.Add(Caption(*reporter, height - 5));
  return Html::Element("svg",
                       {{"class", "lane"},
                        {"height", Cat(height)},
                        {"role", "img"},
                        {"aria-label", Cat(lane.name, ": ", Count(calls.size(), "call"))}},
                       marks);
}

Html Painter::LabelLanes() const {
  std::vector<log::Event> events;
  for (const ShownCall& call : window_.calls) events.emplace_back(call.event).end_ns = call.end_ns;
  std::map<uint32_t, Html> threads;
  for (const LabelSpan& span : LabelSpans(events, namer_.labels())) {
    if (threads.size() == kMostLabelLanes && !threads.contains(span.thread)) continue;
    const double x = axis_.ShareOf(span.start_ns);
    const std::string width = Percent(std::max(axis_.ShareOf(span.end_ns) - x, 0.002));
    // An inner picture clips its text.
    threads[span.thread].Add(Html::Element(
        "svg",
        {{"class", "span"}, {"x", Percent(x)}, {"width", width}, {"y", "3"}, {"height", "20"}},
        Tag("title", "", span.text), Html::Element("rect", {{"width", "100%"}, {"height", "100%"}}),
        Html::Element("text", {{"x", "4"}, {"y", "14"}}, span.text)));
  }
  Html rows;
  for (const auto& [thread, spans] : threads) {
    rows.Add(Tag("span", "name", threads.size() == 1 ? "labels" : Cat("labels, thread ", thread)),
             Html::Element("svg", {{"class", "lane"}, {"height", "26"}}, spans));
  }
  return rows;
}

Html Painter::Legend() const {
  Html items;
  for (const auto& [style, meaning] : kLegend) {
    if (styles_.contains(style)) items.Add(Tag("li", "", Tag("i", style), meaning));
  }
  return Tag("ul", "legend", items);
}

Html Painter::Chart() {
  Html rows = LabelLanes();
  for (const Lane& lane : LanesOf(window_)) rows.Add(Tag("span", "name", lane.name), Track(lane));
  Html ticks;
  for (int i = 0; i <= 4; ++i) {
    ticks.Add(AxisLabel(i / 4.0, Offset(axis_.TimeAt(i / 4.0)), i % 2 != 0));
  }
  rows.Add(Tag("span", "name faint", "CPU time"), Tag("svg", "axis", ticks));
  return Tag("figure", "", Tag("div", "lanes", rows), Legend());
}

Html Painter::Row(const ShownCall& call) {
  const log::Event& event = call.event;
  std::vector<std::string> facts = CallFacts(event);
  facts.push_back(Cat("thread ", event.thread, During(event, namer_.labels())));
  if (KindOf(event.op) == "sync" && HasReturned(event)) {
    facts.push_back("took " + HumanDuration(call.end_ns - event.start_ns));
  }
  Html badges;
  for (const std::string& text : {std::string(RoleText(call.role, event)), ResultText(event)}) {
    if (!text.empty() && text != "ok") badges.Add(" ", Tag("b", "badge", text));
  }
  return Html::Element(
      "div", {{"class", Cat("call ", StyleOf(call), call.key ? " key" : "")}, {"id", Anchor(call)}},
      Tag("span", "when", Offset(event.start_ns)), Tag("i", ""),
      Tag("span", "what", Tag("code", "", Name(call)), badges, Tag("small", "", Join(facts, ", "))),
      Tag("code", "where", Shorten(PlaceInModel(event, namer_), kPlaceWidth)));
}

Html Painter::List() {
  Html list;
  Html run;
  size_t length = 0;
  const auto end_run = [&] {
    list.Add(length >= kShortestFold ? Fold(Count(length, "call"), run) : run);
    run = {};
    length = 0;
  };
  uint64_t next = window_.calls[0].event.sequence;
  for (const ShownCall& call : window_.calls) {
    if (call.near || call.event.sequence != next) end_run();
    if (call.event.sequence != next) {
      list.Add(Tag("p", "gap", Count(call.event.sequence - next, "call"), " not shown or drawn"));
    }
    next = call.event.sequence + 1;
    (call.near ? list : run).Add(Row(call));
    length += call.near ? 0 : 1;
  }
  end_run();
  return Tag("div", "calls", list);
}

}  // namespace

Html Timeline(const log::Snapshot& log, const std::vector<diagnose::Finding>& findings,
              SiteNamer& namer, std::string_view id) {
  const Window window = ChooseWindow(log, findings);
  if (window.calls.empty()) return Tag("p", "note", "The log holds no calls.");
  Painter painter(window, namer, id);
  const uint64_t made = std::max<uint64_t>(log.header.sections[log::kEvents].used, 1);
  const std::string which =
      window.calls.size() >= made ? "All " + Count(made, "call")
      : window.failure_ns ? Cat(window.calls.size(), " of ", made, " calls, around the failure")
                          : Cat("The last ", window.calls.size(), " of ", made, " calls");
  Html html = Tag("p", "note", which, ". Marks show ",
                  Tag("strong", "", "when each call was made on the CPU"),
                  ", not when its work ran on the GPU, which gpuguard cannot see.");
  html.Add(painter.Chart());
  return html.Add(painter.List());
}

}  // namespace gpuguard::render::html

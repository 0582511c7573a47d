#include "analysis/render/page.h"

#include <algorithm>

#include "analysis/render/argument_text.h"
#include "analysis/render/event_text.h"
#include "analysis/render/live_text.h"
#include "analysis/render/suspect_list.h"
#include "base/status.h"

namespace gpuguard::render {

using diagnose::Suspect;

constexpr size_t kDetailedSuspects = 4;
constexpr size_t kLeadingSuspects = 3;

void Page::Headline(const log::Event& event, std::string_view detail) {
  const Error* error = FindError(event.vendor, event.status);
  Line("gpuguard: ", error != nullptr ? error->description : "failure", " (",
       ErrorName(event.vendor, event.status), ')', detail,
       event.device >= 0 ? Cat(" on GPU ", event.device) : "", ", ", ProcessText(log_));
}

std::string Page::Place(const log::Event& event) {
  return namer_.Place(event) + During(event, namer_.labels());
}

void Page::Frames(std::string_view lead, const log::Event& event) {
  std::string margin(lead);
  for (const SiteLine& line : namer_.Lines(event, full_ ? 16 : 3)) {
    Line(margin, line.WithSource());
    margin.assign(lead.size(), ' ');
  }
}

void Page::Label(const log::Event& event, std::string_view remark) {
  if (const std::optional<log::EventLabel> label = namer_.labels().Of(event)) {
    Line("    during       ", LabelText(*label), remark);
  }
}

void Page::Site(std::string_view lead, const log::Event& event) {
  Frames(lead, event);
  Label(event, "");
}

void Page::Work(std::string_view lead, const Suspect& suspect) {
  const log::Unfinished& calls = suspect.calls;
  const log::Event& event = calls.shown;
  std::vector<std::string> facts;
  if (event.op == Op::kLaunch) {
    const bool first = event.launch == calls.first_launch;
    facts.push_back(Cat(calls.count == 1 ? ""
                        : first          ? "at first "
                                         : Cat("in launch ", event.launch, ' '),
                        ShapeText(event)));
  }
  if (!IsLaunch(event.op) && event.bytes != 0) facts.push_back(HumanBytes(event.bytes));
  if (std::string stream = StreamText(event); !stream.empty()) facts.push_back(std::move(stream));
  if (calls.nodes != 0) facts.push_back(Cat("node ", calls.node, " of ", calls.nodes));
  if (event.launch != 0) {
    facts.push_back(calls.first_launch == calls.last_launch
                        ? Cat("launch ", event.launch)
                        : Cat("launches ", calls.first_launch, " to ", calls.last_launch));
  }
  Line(lead, SuspectName(calls, namer_, full_ ? 200 : kVerdictNameWidth), Repeats(calls.count),
       "   ", Join(facts, ", "));
  if (calls.nodes == 0) {
    Frames(IsLaunch(event.op) ? "    launched at  " : "    called at    ", event);
  } else {
    const bool known = (calls.node_flags & log::kSiteIsInstantiation) == 0;
    Frames(known ? "    captured at  " : "    in graph of  ", event);
    Frames("    replayed at  ", {.site = calls.replay, .flags = calls.replay_flags});
  }
  // Its repeats may have had other labels.
  Label(event, calls.first_launch != calls.last_launch ? Cat(", for launch ", event.launch)
               : calls.count != 1                      ? ", for one of them"
                                                       : "");
  if (const std::string all = full_ ? ArgumentsText(suspect, log_.heap) : ""; !all.empty()) {
    Line("    arguments    ", all);
  }
  for (size_t i = 0; i < (full_ ? suspect.hints.size() : suspect.telling_hints); ++i) {
    Line("    ", HintText(suspect.hints[i], suspect, namer_));
  }
}

void Page::Suspects(const std::vector<Suspect>& suspects) {
  size_t detailed = suspects.size();
  if (!full_ && detailed > kDetailedSuspects) {
    const auto plain = std::ranges::find(suspects, 0, &Suspect::weight);
    detailed = std::min<size_t>(plain - suspects.begin(), kLeadingSuspects);
  }
  for (size_t i = 0; i < detailed; ++i) {
    Work(Cat("  ", i + 1, ". "), suspects[i]);
    Line("    because      ", Join(suspects[i].evidence, "; "));
  }
  if (detailed == suspects.size()) return;
  Line(detailed != 0 ? "  The other " : "  No hint sets any of the ", suspects.size() - detailed,
       detailed != 0 ? ", oldest first:" : " apart. Oldest first:");
  for (const std::string& line : SuspectsByLine(std::span(suspects).subspan(detailed), namer_)) {
    Line(line);
  }
}

std::string Page::Finish() {
  if (!full_ && !log_.path.empty()) {
    Line("  Full report: gpuguard report ", Printable(ShellQuote(log_.path)));
  }
  return text_ + closing_;
}

}  // namespace gpuguard::render

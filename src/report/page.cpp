#include "report/page.h"

#include <algorithm>

#include "diagnose/errors.h"
#include "report/argument_text.h"
#include "report/event_text.h"
#include "report/suspect_list.h"

namespace gpuguard::report {

using diagnose::Suspect;

constexpr size_t kDetailedSuspects = 4;
constexpr size_t kLeadingSuspects = 3;

void Page::Headline(const log::Event& event, std::string_view detail) {
  const diagnose::Error* error = diagnose::FindError(event.vendor, event.status);
  Line("gpuguard: ", error != nullptr ? error->description : "failure", " (",
       diagnose::ErrorName(event.vendor, event.status), ')', detail,
       event.device >= 0 ? Cat(" on GPU ", event.device) : "", ", ", ProcessText(log_));
}

void Page::Site(std::string_view label, const log::Event& event) {
  std::string margin(label);
  for (const SiteLine& line : namer_.Lines(event, full_ ? 16 : 3)) {
    Line(margin, line.WithSource());
    margin.assign(label.size(), ' ');
  }
}

void Page::Work(std::string_view lead, const Suspect& suspect) {
  const log::Unfinished& calls = suspect.calls;
  const log::Event& event = calls.shown;
  std::vector<std::string> facts;
  if (event.op == log::Op::kLaunch) {
    const bool first = event.launch == calls.first_launch;
    facts.push_back(Cat(calls.count == 1 ? ""
                        : first          ? "at first "
                                         : Cat("in launch ", event.launch, ' '),
                        ShapeText(event)));
  }
  if (!log::IsLaunch(event.op) && event.bytes != 0) facts.push_back(HumanBytes(event.bytes));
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
    Site(log::IsLaunch(event.op) ? "    launched at  " : "    called at    ", event);
  } else {
    const bool known = (calls.node_flags & log::kSiteIsInstantiation) == 0;
    Site(known ? "    captured at  " : "    in graph of  ", event);
    Site("    replayed at  ", {.site = calls.replay, .flags = calls.replay_flags});
  }
  if (const std::string all = full_ ? ArgumentsText(suspect, log_.heap) : ""; !all.empty()) {
    Line("    arguments    ", all);
  }
  for (size_t i = 0; i < (full_ ? suspect.clues.size() : suspect.telling_clues); ++i) {
    Line("    ", ClueText(suspect.clues[i], suspect, namer_));
  }
}

void Page::Suspects(const std::vector<Suspect>& suspects) {
  size_t detailed = suspects.size();
  if (!full_ && detailed > kDetailedSuspects) {
    const auto plain = std::ranges::find(suspects, false, &Suspect::telling);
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

}  // namespace gpuguard::report

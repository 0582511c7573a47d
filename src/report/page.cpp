#include "report/page.h"

#include "diagnose/errors.h"
#include "report/event_text.h"
#include "report/suspect_list.h"

namespace gpuguard::report {

using diagnose::Suspect;

constexpr size_t kDetailedSuspects = 4;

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

void Page::Work(std::string_view lead, const log::Unfinished& calls) {
  const log::Event& event = calls.first;
  std::vector<std::string> facts;
  if (event.op == log::Op::kLaunch)
    facts.push_back(Cat(calls.count > 1 ? "at first " : "", ShapeText(event)));
  if (!log::IsLaunch(event.op) && event.bytes != 0) facts.push_back(HumanBytes(event.bytes));
  if (std::string stream = StreamText(event); !stream.empty()) facts.push_back(std::move(stream));
  if (log::IsLaunch(event.op)) {
    facts.push_back(calls.count == 1 ? Cat("launch ", event.launch)
                                     : Cat("launches ", event.launch, " to ", calls.last_launch));
  }
  Line(lead, WorkName(event, namer_, full_ ? 200 : kVerdictNameWidth), Repeats(calls.count), "   ",
       Join(facts, ", "));
  Site(log::IsLaunch(event.op) ? "    launched at  " : "    called at    ", event);
}

void Page::Suspects(const std::vector<Suspect>& suspects) {
  if (!full_ && suspects.size() > kDetailedSuspects) {
    for (const std::string& line : SuspectsByLine(suspects, namer_)) Line(line);
    return;
  }
  for (size_t i = 0; i < suspects.size(); ++i) {
    Work(Cat("  ", i + 1, ". "), suspects[i].calls);
    Line("    because      ", Join(suspects[i].evidence, "; "));
  }
}

std::string Page::Finish() {
  if (!full_ && !log_.path.empty()) {
    Line("  Full report: gpuguard report ", Printable(ShellQuote(log_.path)));
  }
  return text_ + closing_;
}

}  // namespace gpuguard::report

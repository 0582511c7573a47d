#include "analysis/render/html/triage_page.h"

#include <vector>

#include "analysis/diagnose/diagnose.h"
#include "analysis/diagnose/fingerprint.h"
#include "analysis/render/html/sections.h"
#include "analysis/render/text.h"
#include "analysis/render/triage_text.h"
#include "base/text.h"

namespace gpuguard::render::html {
namespace {

constexpr size_t kMostBugCards = 50;
constexpr size_t kMostExampleVerdicts = 10;

Html BugRow(const diagnose::Bug& bug) {
  const auto badge = [](bool applies, std::string_view text) {
    return applies ? Html().Add(" ", Tag("b", "badge warning", text)) : Html();
  };
  const Html link = Html::Element("a", {{"href", Cat("#f", bug.fingerprint)}}, bug.kind, ": ",
                                  bug.example.summary);
  return Tag("tr", "",
             Tag("td", "", link, Tag("small", "", " ", CommonestFirst(bug.programs).at(0).first),
                 badge(bug.hardware_error, "hardware error"),
                 badge(bug.hot_gpu.has_value(), "follows a GPU"),
                 badge(bug.hot_host.has_value(), "follows a host"),
                 badge(!bug.repeats.empty(), "repeats in a job")),
             Tag("td", "number", Cat(bug.total.processes)),
             Tag("td", "number", Cat(bug.total.runs)), Tag("td", "number", Cat(bug.hosts.size())));
}

// Empty if its log has gone or moved on.
Html ExampleVerdict(const diagnose::Bug& bug, const LogReader& read) {
  Html verdict;
  read(bug.example.log, [&](const log::Snapshot& log, SiteNamer& namer) {
    for (const diagnose::Finding& finding : diagnose::Diagnose(log)) {
      if (diagnose::Fingerprint(finding, log) != bug.fingerprint) continue;
      verdict = Tag("details", "more", Tag("summary", "", "The example's verdict"),
                    Verdict(FindingDocument(finding, log, namer, Length::kVerdict), "h3"));
      return;
    }
  });
  return verdict;
}

}  // namespace

std::string TriagePage(const diagnose::Fleet& fleet, bool some_logs_unread, const LogReader& read) {
  const Document lead = FleetLead(fleet);
  const std::vector<size_t> shown = BugsToShow(fleet, kMostBugCards);
  Html rows = Tag("tr", "", Tag("th", "", "Finding"), Tag("th", "number", "Count"),
                  Tag("th", "number", "Runs"), Tag("th", "number", "Hosts"));
  Html cards;
  for (const size_t index : shown) {
    const diagnose::Bug& bug = fleet.bugs[index];
    rows.Add(BugRow(bug));
    cards.Add(Html::Element("section", {{"id", Cat('f', bug.fingerprint)}},
                            Verdict(BugDocument(fleet, index), "h3"),
                            index < kMostExampleVerdicts ? ExampleVerdict(bug, read) : Html()));
  }
  Html main = Verdict(lead, "h1");
  if (some_logs_unread) main.Add(UnreadLogsNote());
  if (!shown.empty()) main.Add(Tag("div", "card", Tag("table", "", rows)));
  main.Add(LeftOut(fleet.bugs.size(), shown.size(), "more finding", "triage --all"), cards);
  return WholePage("triage", lead.lines[0].text, {}, main);
}

}  // namespace gpuguard::render::html

#include "analysis/render/html/process.h"

#include <algorithm>

#include "analysis/diagnose/diagnose.h"
#include "analysis/render/event_text.h"
#include "analysis/render/html/memory_chart.h"
#include "analysis/render/html/timeline.h"
#include "analysis/render/html/verdict.h"
#include "analysis/render/html/window.h"
#include "analysis/render/live_text.h"
#include "analysis/render/process_text.h"
#include "analysis/render/text.h"
#include "base/text.h"

namespace gpuguard::render::html {
namespace {

constexpr size_t kMostFindings = 8;
constexpr size_t kMostListed = 20;

Html Fact(std::string_view name, const std::vector<std::string>& values) {
  if (values.empty()) return {};
  Html lines;
  for (const std::string& value : std::span(values).last(std::min(values.size(), kMostListed))) {
    lines.Add(Tag("p", "", value));
  }
  if (values.size() > kMostListed) {
    lines.Add(Tag("p", "faint", "and ", Cat(values.size() - kMostListed), " earlier"));
  }
  return Tag("dt", "", name).Add(Tag("dd", "", lines));
}

Html Facts(const log::Snapshot& log, std::span<const diagnose::Finding> findings,
           SiteNamer& namer) {
  Html facts = Fact("Process", {Cat(ProcessText(log), " (", NameOf(log::StateOf(log)), ')')});
  facts.Add(Fact("Command", {log::CommandOf(log)}), Fact("Log", {log.path}),
            Fact("Calls", {CallsText(log)}));
  for (const Line& line : LiveDocument(log, namer.labels()).lines) {
    facts.Add(Fact(line.label, {line.text}));
  }

  std::vector<std::string> errors;
  for (const diagnose::FailedCalls& calls : ErrorsToShow(log)) {
    const auto& [event, count] = calls;
    errors.push_back(Cat(WorkName(event, namer, kVerdictNameWidth), ": ", ResultText(event), " at ",
                         namer.Place(event), Repeats(count), '.'));
    for (const std::string_view line : AdviceOn(calls)) errors.back() += Cat(' ', line);
  }
  return Tag("dl", "card", facts, Fact("In progress", OpenCallLines(log, findings, namer)),
             Fact("Other errors", errors), Fact("Notes", NotesToShow(log, namer)));
}

// The failure that stopped the process leads; the rest stay oldest first.
std::vector<diagnose::Finding> LeadingFirst(std::vector<diagnose::Finding> findings) {
  const auto lead = std::ranges::min_element(findings, {}, diagnose::FailureOrder);
  if (lead != findings.end()) std::rotate(findings.begin(), lead, lead + 1);
  return findings;
}

}  // namespace

Process Describe(const log::Snapshot& log, SiteNamer& namer, std::string_view heading,
                 std::string_view id) {
  const std::vector<diagnose::Finding> findings = LeadingFirst(diagnose::Diagnose(log));
  std::vector<Document> verdicts;
  for (const auto& finding : std::span(findings).first(std::min(findings.size(), kMostFindings))) {
    verdicts.push_back(FindingDocument(finding, log, namer, Length::kFull));
  }
  Process process;
  process.name = ProcessText(log);
  if (verdicts.empty())
    verdicts.emplace_back().lines.emplace_back(NoFailure(log)).aside = process.name;
  process.headline = verdicts[0].lines.at(0).text;
  for (const Document& verdict : verdicts) {
    process.verdicts.Add(Verdict(verdict, process.verdicts.empty() ? heading : "h3"));
  }
  if (findings.size() > kMostFindings) {
    process.verdicts.Add(Tag("p", "note", Count(findings.size() - kMostFindings, "more finding"),
                             " left out; gpuguard report prints them all."));
  }
  process.timeline = Timeline(log, findings, namer, id);
  process.memory = MemoryCharts(log, FailureTime(findings), namer);
  // Last: only now is it known which binaries were needed.
  process.facts = Facts(log, findings, namer);
  return process;
}

}  // namespace gpuguard::render::html

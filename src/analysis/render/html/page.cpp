#include "analysis/render/html/page.h"

#include <algorithm>
#include <functional>

#include "analysis/diagnose/diagnose.h"
#include "analysis/render/html/sections.h"
#include "analysis/render/html/window.h"
#include "analysis/render/job_text.h"
#include "analysis/render/process_text.h"
#include "analysis/render/text.h"
#include "base/text.h"
#include "src/analysis/render/html/style.h"

namespace gpuguard::render::html {
namespace {

using diagnose::Job;

constexpr size_t kMostProcesses = 4;
constexpr size_t kMostRuns = 8;
constexpr size_t kMostFindings = 8;
constexpr size_t kCommandWidth = 1000;

// Meson gives the hash in hex, and a content security policy wants it in base64.
std::string Base64OfHash(std::string_view hex) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const std::string padded = Cat(hex, "00");
  std::string text;
  for (size_t i = 0; i < padded.size(); i += 3) {
    const int twelve_bits = std::stoi(padded.substr(i, 3), nullptr, 16);
    text += {kDigits[twelve_bits >> 6], kDigits[twelve_bits & 63]};
  }
  text.back() = '=';
  return text;
}

std::string Head(std::string_view title) {
  return Cat(
      "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">",
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; ",
      "style-src 'sha256-", Base64OfHash(kStyleHash), "'; base-uri 'none'; form-action 'none'\">",
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">",
      Tag("title", "", "gpuguard: ", title).markup(), "<style>", kStyle, "</style></head>\n");
}

bool IsAlone(const Job& job) { return job.members.size() == 1 && job.missing.empty(); }

// All that the page says of one process.
struct Process {
  std::string name;
  std::string headline;
  Html verdicts;
  Html timeline;
  Html memory;
  Html details;
};

// `heading` is the element for the leading finding's first line, and `id` is unique in the page.
Process ProcessOf(const log::Snapshot& log, SiteNamer& namer, std::string_view heading,
                  std::string_view id) {
  // The failure that stopped the process leads; the rest stay oldest first.
  std::vector<diagnose::Finding> findings = diagnose::Diagnose(log);
  const auto lead = std::ranges::min_element(findings, {}, diagnose::FailureOrder);
  if (lead != findings.end()) std::rotate(findings.begin(), lead, lead + 1);

  Process process;
  process.name = ProcessText(log);
  std::vector<Document> verdicts;
  for (const auto& finding : std::span(findings).first(std::min(findings.size(), kMostFindings))) {
    verdicts.push_back(FindingDocument(finding, log, namer, Length::kFull));
  }
  if (verdicts.empty()) {
    verdicts.emplace_back().lines.emplace_back(NoFailure(log)).aside = process.name;
  }
  process.headline = verdicts[0].lines.at(0).text;
  for (const Document& verdict : verdicts) {
    process.verdicts.Add(Verdict(verdict, process.verdicts.empty() ? heading : "h3"));
  }
  process.verdicts.Add(LeftOut(findings.size(), kMostFindings, "more finding", "report"));
  process.timeline = Timeline(log, findings, namer, id);
  process.memory = MemoryCharts(log, FailureTime(findings), namer);
  Document details = ProcessHeading(log, kCommandWidth);
  details.Append(LogProperties(log, namer));
  details.Append(ProcessRemarks(log, findings, namer));
  process.details = Details(details);
  return process;
}

// The job with the first failure leads, then those with findings, then the rest; newest first.
void SortJobs(std::vector<Job>& jobs, const std::optional<log::Identity>& first_failure) {
  const auto holds_first = [&](const Job& job) {
    return first_failure && std::ranges::any_of(job.members, [&](const diagnose::Member& member) {
             return member.identity.path == first_failure->path;
           });
  };
  std::ranges::reverse(jobs);
  std::stable_partition(jobs.begin(), jobs.end(), std::mem_fn(&Job::has_findings));
  std::stable_partition(jobs.begin(), jobs.end(), holds_first);
}

// After `lead`, one log from each other group that has findings.
std::vector<std::string> LogsToShow(const std::vector<Job>& jobs, const std::string& lead) {
  std::vector<std::string> paths = {lead};
  for (const Job& job : jobs) {
    for (const diagnose::Group& group : job.groups) {
      const auto shown = [&](size_t i) { return job.members[i].identity.path == lead; };
      const diagnose::Member& first = job.members[group[0]];
      if (first.has_findings && paths.size() < kMostProcesses &&
          std::ranges::none_of(group, shown)) {
        paths.push_back(first.identity.path);
      }
    }
  }
  return paths;
}

Html Runs(std::span<const Job> jobs) {
  Html runs;
  if (jobs.size() == 1 && IsAlone(jobs[0])) return runs;
  for (const Job& job : jobs.first(std::min(jobs.size(), kMostRuns))) runs.Add(Ranks(job));
  return runs.Add(LeftOut(jobs.size(), kMostRuns, "more run", "list"));
}

Html Folded(const Process& process) {
  return Tag("details", "more", Tag("summary", "", process.name, ": ", process.headline),
             process.verdicts, process.timeline, process.memory, process.details);
}

}  // namespace

Html UnreadLogsNote() {
  return Tag("p", "card warning remark", "Some logs could not be read, and are left out.");
}

std::string WholePage(std::string_view command, std::string_view title, const Html& links,
                      const Html& main) {
  const Html header =
      Tag("header", "", Tag("strong", "", "gpuguard ", command), Tag("nav", "", links));
  return Cat(Head(title), Tag("body", "", header, Tag("main", "", main)).markup(), "</html>\n");
}

std::string Page(std::vector<Job> jobs, const std::optional<log::Identity>& first_failure,
                 bool some_logs_unread, const LogReader& read) {
  SortJobs(jobs, first_failure);
  const Job& job = jobs.at(0);
  // Where a rank only waited for another, or others are missing, its verdict is not the job's.
  const bool process_leads =
      IsAlone(job) || (job.first_failure && job.members[*job.first_failure].has_findings);
  Process lead;
  Html others;
  size_t shown = 0;
  const log::Identity first = first_failure.value_or(job.members[job.groups[0][0]].identity);
  for (const std::string& path : LogsToShow(jobs, first.path)) {
    read(path, [&](const log::Snapshot& log, SiteNamer& namer) {
      if (shown == 0) {
        lead = ProcessOf(log, namer, process_leads ? "h1" : "h3", "p0");
      } else {
        others.Add(Folded(ProcessOf(log, namer, "h3", Cat('p', shown))));
      }
      ++shown;
    });
  }

  const Document job_lead = JobLead(job);
  Html links;
  Html main;
  if (!process_leads) main.Add(Verdict(job_lead, "h1"));
  if (job.has_findings() || IsAlone(job)) main.Add(lead.verdicts);
  if (some_logs_unread) main.Add(UnreadLogsNote());

  const Html runs = Runs(jobs);
  const Html whose = runs.empty() ? Html() : Tag("small", "", " ", lead.name);
  const auto section = [&](std::string_view id, std::string_view title, const Html& subtitle,
                           const Html& content) {
    if (content.empty()) return;
    links.Add(Html::Element("a", {{"href", Cat('#', id)}}, title));
    main.Add(Html::Element("section", {{"id", id}}, Tag("h2", "", title, subtitle), content));
  };
  section("ranks", job.has_ranks() ? "Ranks" : "Processes", {}, runs);
  section("timeline", "Timeline", whose, lead.timeline);
  section("memory", "Memory", whose, lead.memory);
  section("details", "Details", {}, lead.details);
  section("others", "Other findings", {}, others);

  return WholePage("report", process_leads ? lead.headline : job_lead.lines[0].text, links, main);
}

}  // namespace gpuguard::render::html

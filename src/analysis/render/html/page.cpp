#include "analysis/render/html/page.h"

#include <algorithm>
#include <functional>

#include "analysis/render/html/ranks.h"
#include "analysis/render/html/verdict.h"
#include "analysis/render/job_text.h"
#include "base/text.h"
#include "src/analysis/render/html/style.h"

namespace gpuguard::render::html {
namespace {

using diagnose::Job;

constexpr size_t kMostProcesses = 4;
constexpr size_t kMostRuns = 8;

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

}  // namespace

Page::Page(std::vector<Job> jobs, const std::optional<log::Identity>& first_failure)
    : jobs_(std::move(jobs)) {
  const auto holds_first = [&](const Job& job) {
    return first_failure && std::ranges::any_of(job.members, [&](const diagnose::Member& member) {
             return member.identity.path == first_failure->path;
           });
  };
  std::ranges::reverse(jobs_);
  std::stable_partition(jobs_.begin(), jobs_.end(), std::mem_fn(&Job::has_findings));
  std::stable_partition(jobs_.begin(), jobs_.end(), holds_first);

  const Job& lead = jobs_.at(0);
  wanted_ = {first_failure ? first_failure->path : lead.members[lead.groups[0][0]].identity.path};
  for (const Job& job : jobs_) {
    for (const diagnose::Group& group : job.groups) {
      const auto shown = [&](size_t i) { return job.members[i].identity.path == wanted_[0]; };
      const diagnose::Member& first = job.members[group[0]];
      if (first.has_findings && wanted_.size() < kMostProcesses &&
          std::ranges::none_of(group, shown)) {
        wanted_.push_back(first.identity.path);
      }
    }
  }
}

// Where a rank only waited for another, or others are missing, its verdict is not the job's.
bool Page::ProcessLeads() const {
  const Job& job = jobs_[0];
  return IsAlone(job) || (job.first_failure && job.members[*job.first_failure].has_findings);
}

void Page::Add(const log::Snapshot& log, SiteNamer& namer) {
  const bool leads = processes_.empty() && ProcessLeads();
  processes_.push_back(Describe(log, namer, leads ? "h1" : "h3", Cat('p', processes_.size())));
}

Html Page::Runs() const {
  if (jobs_.size() == 1 && IsAlone(jobs_[0])) return {};
  Html runs;
  for (const Job& job : std::span(jobs_).first(std::min(jobs_.size(), kMostRuns))) {
    runs.Add(Ranks(job));
  }
  if (jobs_.size() > kMostRuns) {
    runs.Add(Tag("p", "note", Count(jobs_.size() - kMostRuns, "more run"),
                 " left out; gpuguard list prints them all."));
  }
  return runs;
}

Html Page::Others() const {
  Html others;
  for (size_t i = 1; i < processes_.size(); ++i) {
    const Process& process = processes_[i];
    others.Add(Tag("details", "more", Tag("summary", "", process.name, ": ", process.headline),
                   process.verdicts, process.timeline, process.memory, process.facts));
  }
  return others;
}

std::string Page::Finish(bool some_logs_unread) const {
  const Process lead = processes_.empty() ? Process() : processes_[0];
  const Job& job = jobs_[0];
  const Document job_lead = JobLead(job);
  Html links;
  Html main;
  if (!ProcessLeads()) main.Add(Verdict(job_lead, "h1"));
  if (job.has_findings() || IsAlone(job)) main.Add(lead.verdicts);
  if (some_logs_unread) {
    main.Add(Tag("p", "card warning remark", "Some logs could not be read, and are left out."));
  }

  const Html runs = Runs();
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
  section("details", "Details", {}, lead.facts);
  section("others", "Other findings", {}, Others());

  const Html body = Tag(
      "body", "", Tag("header", "", Tag("strong", "", "gpuguard report"), Tag("nav", "", links)),
      Tag("main", "", main));
  return Cat(Head(ProcessLeads() ? lead.headline : job_lead.lines[0].text), body.markup(),
             "</html>\n");
}

}  // namespace gpuguard::render::html

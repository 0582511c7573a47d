#include "analysis/render/triage_text.h"

#include <algorithm>
#include <functional>
#include <variant>

#include "analysis/diagnose/anchor.h"
#include "analysis/diagnose/summary.h"
#include "analysis/render/event_text.h"
#include "analysis/render/job_text.h"
#include "analysis/render/layer_text.h"
#include "base/function_name.h"
#include "base/status.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

using diagnose::Bug;

constexpr size_t kMostBugs = 20;
constexpr size_t kMostNames = 3;
constexpr size_t kMostCommonSuspects = 6;
constexpr size_t kBugNameWidth = 80;

std::string ShownName(std::string_view name) { return Printable(Shorten(name, kBugNameWidth)); }

std::string AndMore(size_t all, size_t shown) {
  return all > shown ? Cat(" and ", all - shown, " more") : "";
}

void AddTallies(Document& out, std::string_view label, const diagnose::Tallies& tallies) {
  std::vector<std::string> items;
  for (const auto& [name, count] : CommonestFirst(tallies)) {
    if (items.size() < kMostNames) items.push_back(Cat(ShownName(name), " (", count, ')'));
  }
  if (!items.empty()) out.Field(label, Join(items, ", "), AndMore(tallies.size(), items.size()));
}

// To name only some would point away from the others.
void AddCommonSuspects(Document& out, const Bug& bug) {
  const std::vector<std::string>& kernels = bug.common_suspects;
  if (kernels.empty()) return;
  std::vector<std::string> names;
  for (size_t i = 0; i < kernels.size() && kernels.size() <= kMostCommonSuspects; ++i) {
    names.push_back(Printable(ShortName(Demangle(kernels[i]), kBugNameWidth)));
  }
  out.Field("suspects", names.empty() ? Count(kernels.size(), "kernel") : Join(names, " | "),
            bug.total.processes > 1 ? ", every time" : "",
            bug.suspects_vary ? "; others in some, so this may be several bugs" : "");
}

std::string HotspotNote(const Bug& bug, const diagnose::Hotspot& spot, std::string_view noun) {
  return Cat("It follows ", noun, ' ', ShownName(spot.name), ": ", Count(spot.hits, "run"),
             " had it there, and ", spot.hits_elsewhere != 0 ? Cat(spot.hits_elsewhere) : "none",
             " in the program's ", Count(spot.uses_elsewhere, "use"), " of other ", noun, "s. ",
             bug.kind == "oom" ? "Less memory may be free there." : "That suggests hardware.");
}

bool PointsToMachine(const Bug& bug) { return bug.hardware_error || bug.hot_gpu || bug.hot_host; }

}  // namespace

diagnose::Example ExampleOf(const diagnose::Finding& finding, SiteNamer& namer) {
  const log::Event subject = diagnose::Summarise(finding).subject;
  // The call that reports a fault is innocent, and differs from one crash to the next.
  const auto* fault = std::get_if<diagnose::FaultFinding>(&finding);
  if (fault != nullptr && fault->kernel_proof == diagnose::Proof::kNone) {
    std::string summary = ErrorInBrief(fault->reporter);
    if (!fault->hardware) summary += ", kernel not certain";
    if (!fault->suspects.empty()) {
      const log::Event first = diagnose::AnchorOf(fault->suspects, fault->reporter, namer.heap());
      summary += Cat(", in the work from ", TellingLine(first, namer).Text(), " on");
    }
    return {summary, {}, {}};
  }
  return {FindingInBrief(finding, namer), namer.KernelName(subject.kernel),
          subject.site != log::Site() ? TellingLine(subject, namer).Text() : ""};
}

std::vector<std::pair<std::string, uint64_t>> CommonestFirst(const diagnose::Tallies& tallies) {
  std::vector<std::pair<std::string, uint64_t>> counts;
  counts.reserve(tallies.size());
  for (const auto& [name, tally] : tallies) counts.emplace_back(name, tally.processes);
  std::ranges::stable_sort(counts, std::greater{}, &std::pair<std::string, uint64_t>::second);
  return counts;
}

std::vector<std::string> BugNotes(const Bug& bug) {
  std::vector<std::string> notes;
  if (bug.hardware_error) notes.emplace_back("This is a hardware error. No kernel is to blame.");
  if (bug.unproved != 0 && bug.unproved != bug.total.processes) {
    notes.push_back(
        Cat("In ", bug.unproved, " of them the kernel is not certain, and may be another."));
  }
  if (bug.hot_gpu) notes.push_back(HotspotNote(bug, *bug.hot_gpu, "GPU"));
  if (bug.hot_host) notes.push_back(HotspotNote(bug, *bug.hot_host, "host"));
  if ((bug.hot_gpu || bug.hot_host) && bug.only_rank >= 0 && !bug.hardware_error) {
    notes.push_back(Cat("It was always rank ", bug.only_rank,
                        ", whose data or code may be the cause instead. Move that rank to tell."));
  }
  std::vector<std::pair<uint64_t, const Bug::JobKey*>> repeats;
  repeats.reserve(bug.repeats.size());
  for (const auto& [job, tally] : bug.repeats) repeats.emplace_back(tally.runs, &job);
  std::ranges::stable_sort(repeats, std::greater{}, [](const auto& one) { return one.first; });
  for (const auto& [runs, job] : std::span(repeats).first(std::min(repeats.size(), kMostNames))) {
    notes.push_back(Cat(job->first.empty() ? "The command " : "Job ",
                        ShownName(job->first + job->second), " failed the same way ",
                        runs == 2 ? "twice." : Cat(runs, " times.")));
  }
  if (repeats.size() > kMostNames) {
    notes.push_back(Cat(Count(repeats.size() - kMostNames, "more job"), " did so twice or more."));
  }
  return notes;
}

std::vector<size_t> BugsToShow(const diagnose::Fleet& fleet, size_t limit) {
  std::vector<size_t> shown;
  for (size_t i = 0; i < fleet.bugs.size() && shown.size() / 2 < limit; ++i) {
    if (i < limit || PointsToMachine(fleet.bugs[i])) shown.push_back(i);
  }
  return shown;
}

Document FleetLead(const diagnose::Fleet& fleet) {
  Document out;
  out.Add(fleet.bugs.empty() ? Style::kGood : Style::kHeading,
          fleet.bugs.empty() ? "No finding" : Count(fleet.bugs.size(), "distinct finding"), " in ",
          Count(fleet.logs.processes, "log"), " of ", Count(fleet.logs.runs, "run"), " from ",
          Count(fleet.hosts, "host"));
  if (fleet.bystanders != 0) {
    out.Plain("Not counted: ", Count(fleet.bystanders, "rank"),
              " that hung or vanished in a run where a rank had failed.");
  }
  return out;
}

Document BugDocument(const diagnose::Fleet& fleet, size_t index) {
  const Bug& bug = fleet.bugs[index];
  const auto time = [](uint64_t ns) { return TimeText(ns).substr(0, 19) + 'Z'; };
  Document out;
  out.Add(Style::kFailure, index + 1, ". ", bug.kind, ": ", bug.example.summary);
  out.Field("fingerprint", bug.fingerprint);
  out.Field("count", Count(bug.total.processes, "process", "processes"), " in ",
            Count(bug.total.runs, "run"));
  out.Field("seen", bug.total.processes > 1 ? Cat("first ", time(bug.first_ns), ", last ") : "",
            time(bug.last_ns));
  AddCommonSuspects(out, bug);
  AddTallies(out, "programs", bug.programs);
  AddTallies(out, "jobs", bug.jobs);
  AddTallies(out, "hosts", bug.hosts);
  AddTallies(out, "GPUs", bug.gpus);
  out.Field("example", "gpuguard report ", Printable(ShellQuote(bug.example.log)));
  for (const std::string& note : BugNotes(bug)) out.Item(note).style = Style::kNextStep;
  return out;
}

Document FleetDocument(const diagnose::Fleet& fleet, bool all) {
  Document out = FleetLead(fleet);
  const std::vector<size_t> shown = BugsToShow(fleet, all ? fleet.bugs.size() : kMostBugs);
  for (const size_t index : shown) {
    out.Blank();
    out.Append(BugDocument(fleet, index));
  }
  if (shown.size() < fleet.bugs.size()) {
    out.Blank();
    out.Plain("gpuguard triage --all shows ", fleet.bugs.size() - shown.size(), " more.");
  }
  return out;
}

}  // namespace gpuguard::render

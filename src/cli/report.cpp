#include <unistd.h>

#include <iostream>
#include <set>

#include "cli/commands.h"
#include "cli/logs.h"
#include "cli/output_file.h"
#include "cli/progress_line.h"
#include "cli/young_waits.h"
#include "diagnose/diagnose.h"
#include "diagnose/errors.h"
#include "diagnose/job.h"
#include "report/advice.h"
#include "report/event_text.h"
#include "report/html/document.h"
#include "report/job_json.h"
#include "report/job_text.h"
#include "report/json.h"
#include "report/live_text.h"
#include "report/story.h"
#include "report/text.h"
#include "support/text.h"

namespace gpuguard::cli {
namespace {

using diagnose::Job;
using diagnose::Member;
using report::Json;
using Findings = std::vector<diagnose::Finding>;

// Of a job's groups, how many are shown in full.
constexpr size_t kMostExamples = 4;

// After the findings: only then is it known which binaries they needed.
std::vector<std::string> NotesOn(const log::Snapshot& log, const report::SiteNamer& namer) {
  std::vector<std::string> notes = diagnose::Notices(log);
  std::ranges::move(namer.StaleFiles(), std::back_inserter(notes));
  return notes;
}

std::vector<log::Event> OpenCalls(const log::Snapshot& log) {
  return log.running ? diagnose::OpenCalls(log) : std::vector<log::Event>();
}

// HIP refuses some launches with the code of a fault.
report::Advice AdviceOn(const diagnose::FailedCalls& calls) {
  const log::Event& call = calls.first;
  if (diagnose::IsSticky(call.vendor, call.status)) return {};
  return report::AdviceOn(call.vendor, call.status);
}

Json ProcessJson(const log::Snapshot& log, const Findings& findings, const Member& member,
                 report::SiteNamer& namer) {
  const std::optional<int> status = member.identity.exit_status;
  const log::Section& events = log.header.sections[log::kEvents];
  Json json = report::ProcessJson(log);
  json.update({{"command", log.heap.Text(log.header.command)},
               {"log", log.path},
               {"state", StateName(log)},
               {"exit_status", status ? Json(*status) : Json()},
               {"role", diagnose::NameOf(member.role)},
               {"started", report::TimeText(log.header.start_ns)},
               {"calls", events.used},
               {"calls_in_log", log.events.size()},
               {"recovered_allocation_failures", log.header.recovered_ooms},
               {"damage", log.damage},
               {"findings", Json::array()},
               {"open_calls", Json::array()},
               {"failed_calls", Json::array()}});
  for (const diagnose::Finding& finding : findings) {
    json["findings"].push_back(report::FindingJson(finding, log, namer));
  }
  for (const log::Event& call : OpenCalls(log)) {
    json["open_calls"].push_back(report::EventJson(call, namer));
  }
  for (const diagnose::FailedCalls& calls : diagnose::OtherErrors(log)) {
    Json& call = json["failed_calls"].emplace_back(report::EventJson(calls.first, namer));
    call["count"] = calls.count;
    call["advice"] = AdviceOn(calls);
  }
  json.update(report::LiveJson(log, namer.labels()));
  json["notices"] = NotesOn(log, namer);
  return json;
}

void PrintOtherErrors(const log::Snapshot& log, report::SiteNamer& namer) {
  constexpr size_t kMostLines = 20;
  std::vector<diagnose::FailedCalls> errors = diagnose::OtherErrors(log);
  if (errors.empty()) return;
  // The errors at exit are the newest, and would push out all that matter.
  const auto at_exit = std::stable_partition(errors.begin(), errors.end(), [](const auto& calls) {
    return calls.first.status != diagnose::kUnloading;
  });
  for (; errors.end() - at_exit > 1; errors.pop_back()) at_exit->count += errors.back().count;
  std::cout << "Calls that returned an error, which the program may have expected:\n";
  if (errors.size() > kMostLines)
    std::cout << "  (the newest " << kMostLines << "; --json has all)\n";
  std::set<int> advised;
  for (const auto& calls : std::span(errors).last(std::min(errors.size(), kMostLines))) {
    const auto& [event, count] = calls;
    std::cout << "  " << report::WorkName(event, namer, 100) << ": "
              << diagnose::ErrorName(event.vendor, event.status) << " at " << namer.Place(event)
              << report::Repeats(count) << '\n';
    if (!advised.insert(event.status).second) continue;
    for (const std::string_view line : AdviceOn(calls)) std::cout << "    " << line << '\n';
  }
}

void PrintProcess(const log::Snapshot& log, const std::vector<diagnose::Finding>& findings,
                  report::SiteNamer& namer) {
  const uint64_t calls = log.header.sections[log::kEvents].used;
  std::cout << "Process: " << report::ProcessText(log) << " (" << StateName(log) << ")\n"
            << "Command: " << Printable(Shorten(log.heap.Text(log.header.command), 200)) << '\n'
            << "Log:     " << Printable(log.path) << '\n'
            << "Calls:   " << calls << " since " << report::TimeText(log.header.start_ns)
            << (log.events.size() < calls ? Cat("; the log keeps ", log.events.size()) : "") << '\n'
            << report::LiveText(log, namer.labels()) << '\n';
  for (const diagnose::Finding& finding : findings) {
    std::cout << report::FindingText(finding, log, namer, report::Length::kFull) << '\n';
  }
  if (findings.empty()) {
    std::cout << (!log.damage.empty() ? "The log is damaged; what is left of it shows no failure.\n"
                  : log.running       ? "No failure so far.\n"
                                      : "No failure found.\n");
  }
  const bool hung = std::ranges::any_of(findings, [](const diagnose::Finding& finding) {
    return std::holds_alternative<diagnose::HangFinding>(finding);
  });
  for (const log::Event& call : hung ? std::vector<log::Event>() : OpenCalls(log)) {
    std::cout << "Thread " << call.thread << " is inside " << Printable(log.heap.Text(call.api))
              << " at " << namer.Place(call) << '\n';
  }
  PrintOtherErrors(log, namer);
  if (log.header.recovered_ooms != 0) {
    std::cout << "Note: retries recovered " << Count(log.header.recovered_ooms, "failed allocation")
              << '\n';
  }
  for (const std::string& note : NotesOn(log, namer))
    std::cout << "Note: " << Printable(note) << '\n';
}

// The first failure of all runs. Where no process failed by itself, the first finding stands in.
class FirstFailure {
 public:
  void Add(const Member& member, const Findings& findings) {
    for (const diagnose::Finding& finding : findings) {
      if (diagnose::FailureOrder(finding) >= order_) continue;
      order_ = diagnose::FailureOrder(finding);
      by_finding_ = member.identity;
    }
  }

  void Add(const Job& job) {
    if (!job.first_failure || !job.has_findings()) return;
    const Member& first = job.members[*job.first_failure];
    const auto order = [](const Member& one) { return std::tie(one.role, one.minor, one.time_ns); };
    if (!by_job_ || order(first) < order(*by_job_)) by_job_ = first;
  }

  std::optional<log::Identity> get() const { return by_job_ ? by_job_->identity : by_finding_; }

 private:
  uint64_t order_ = UINT64_MAX;
  std::optional<log::Identity> by_finding_;
  std::optional<Member> by_job_;
};

// One log is in memory at a time, and only its Member is kept.
class Reporter {
 public:
  explicit Reporter(const Options& options)
      : logs_(options.paths, options.run), all_(options.all), progress_("reading", logs_.size()) {
    WatchYoungWaits(logs_.files());
  }

  void PrintJson() {
    const bool on_terminal = isatty(STDOUT_FILENO) != 0;
    std::vector<Member> members;
    for (size_t i = 0; i < logs_.size(); ++i) {
      Examine(i, members,
              [&](const log::Snapshot& log, const Findings& findings, auto& namer,
                  const Member& member) {
                const Json process = ProcessJson(log, findings, member, namer);
                if (on_terminal) ProgressLine::Clear();
                std::cout << (members.empty() ? "{\n  \"schema\": 1,\n  \"processes\": [\n" : ",\n")
                          << "    " << Nested(process, 4);
                if (on_terminal) std::cout << std::flush;
              });
    }
    ProgressLine::Clear();
    if (members.empty()) return;
    Json runs = Json::array();
    for (const Job& job : diagnose::MergeJobs(std::move(members))) {
      first_.Add(job);
      runs.push_back(report::JobJson(job));
    }
    const std::optional<log::Identity> first = first_.get();
    std::cout << "\n  ],\n  \"runs\": " << Nested(runs, 2) << ",\n  \"first_failure\": "
              << Nested(first ? report::ProcessJson(*first) : Json(), 2) << "\n}\n";
  }

  void PrintText() {
    for (const diagnose::Run& run : logs_.runs()) IsJob(run) ? PrintJob(run) : PrintEach(run);
    ProgressLine::Clear();
    const std::optional<log::Identity> first = first_.get();
    if (first && parts_ > 1) {
      std::cout << "\nFirst failure"
                << (logs_.runs().size() > 1 ? Cat(" in ", logs_.runs().size(), " runs") : "")
                << ": " << report::ProcessText(*first) << '\n';
    }
  }

  void WritePage(OutputFile& file) {
    std::vector<Job> jobs;
    for (const diagnose::Run& run : logs_.runs()) {
      std::vector<Member> members;
      for (const size_t i : run) Examine(i, members, [](const auto&...) {});
      if (members.empty()) continue;
      Job& job = jobs.emplace_back(diagnose::MergeJob(std::move(members)));
      if (!IsJob(run)) job.missing.clear();
      first_.Add(job);
    }
    ProgressLine::Clear();
    if (jobs.empty()) return;
    report::html::Document page(std::move(jobs), first_.get());
    for (const std::string& path : page.wanted()) {
      logs_.Read(path, [&](const log::Snapshot& log) {
        report::SiteNamer namer(symbolizer_, log);
        page.Add(log, namer);
      });
    }
    file.Write(page.Finish(logs_.had_errors()));
    file.Finish();
  }

  int status() const {
    return logs_.had_errors() ? kCouldNotRun : first_.get() ? kFailureFound : kAllWell;
  }

 private:
  static std::string Nested(const Json& json, size_t margin) {
    std::string text;
    for (const char letter : report::Dump(json, 2)) {
      text += letter;
      if (letter == '\n') text.append(margin, ' ');
    }
    return text;
  }

  template <class Visit>
  void Examine(size_t index, std::vector<Member>& members, Visit visit) {
    progress_.Step();
    logs_.Read(logs_.files()[index], [&](const log::Snapshot& log) {
      report::SiteNamer namer(symbolizer_, log);
      const Findings findings = diagnose::Diagnose(log);
      Member member = report::Describe(log, findings, namer);
      visit(log, findings, namer, member);
      first_.Add(member, findings);
      members.push_back(std::move(member));
    });
  }

  // A verdict names one log, and that alone does not make the other ranks missing.
  bool IsJob(const diagnose::Run& run) const {
    return std::ranges::any_of(run, [&](size_t i) {
      const log::Identity& log = logs_.identities()[i];
      return log.rank >= 0 && (run.size() > 1 || (log.world_size > 1 && logs_.from_folders()));
    });
  }

  void BeginPart() {
    ProgressLine::Clear();
    if (parts_++ != 0) std::cout << '\n';
  }

  void PrintEach(const diagnose::Run& run) {
    std::vector<Member> members;
    for (const size_t i : run) {
      Examine(i, members,
              [&](const log::Snapshot& log, const Findings& findings, auto& namer, const Member&) {
                BeginPart();
                PrintProcess(log, findings, namer);
              });
    }
    if (!members.empty()) first_.Add(diagnose::MergeJob(std::move(members)));
  }

  std::vector<size_t> ShownInFull(const Job& job) const {
    std::vector<size_t> shown;
    for (const diagnose::Group& group : job.groups) {
      if (all_) {
        shown.insert(shown.end(), group.begin(), group.end());
      } else if (job.members[group[0]].has_findings && shown.size() < kMostExamples) {
        shown.push_back(group[0]);
      }
    }
    return shown;
  }

  void PrintJob(const diagnose::Run& run) {
    std::vector<Member> members;
    report::JobChanges changes;
    for (const size_t i : run) {
      Examine(i, members, [&](const log::Snapshot& log, const auto&...) { changes.Add(log); });
    }
    if (members.empty()) return;
    const Job job = diagnose::MergeJob(std::move(members));
    first_.Add(job);
    BeginPart();
    std::cout << report::JobText(job) << changes.Text();
    const std::vector<size_t> shown = ShownInFull(job);
    for (const size_t i : shown) {
      logs_.Read(job.members[i].identity.path, [&](const log::Snapshot& log) {
        report::SiteNamer namer(symbolizer_, log);
        std::cout << '\n';
        PrintProcess(log, diagnose::Diagnose(log), namer);
      });
    }
    if (shown.size() < job.members.size()) {
      std::cout << "\ngpuguard report --all shows "
                << Count(job.members.size() - shown.size(), "more process", "more processes")
                << " in full.\n";
    }
  }

  Logs logs_;
  bool all_;
  ProgressLine progress_;
  symbols::Symbolizer symbolizer_;
  FirstFailure first_;
  size_t parts_ = 0;
};

}  // namespace

int Report(const Options& options) {
  std::optional<OutputFile> page;
  if (options.output) page.emplace(*options.output);
  Reporter reporter(options);
  if (page) {
    reporter.WritePage(*page);
  } else {
    options.json ? reporter.PrintJson() : reporter.PrintText();
  }
  return reporter.status();
}

}  // namespace gpuguard::cli

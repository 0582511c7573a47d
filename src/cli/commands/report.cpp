#include <unistd.h>

#include <functional>
#include <iostream>

#include "analysis/diagnose/diagnose.h"
#include "analysis/diagnose/job.h"
#include "analysis/render/dump_report.h"
#include "analysis/render/html/page.h"
#include "analysis/render/job_text.h"
#include "analysis/render/json.h"
#include "analysis/render/live_text.h"
#include "analysis/render/process_text.h"
#include "analysis/render/text.h"
#include "base/text.h"
#include "cli/commands/colour.h"
#include "cli/commands/commands.h"
#include "cli/commands/dumps.h"
#include "cli/commands/logs.h"
#include "cli/commands/open_waits.h"
#include "cli/commands/output_file.h"
#include "cli/commands/progress_line.h"
#include "cli/commands/repeats.h"

namespace gpuguard::cli {
namespace {

using diagnose::Job;
using diagnose::Member;
using render::Json;
using Findings = std::vector<diagnose::Finding>;

// Of a job's groups, how many are shown in full. Up to so many logs, repeats are shown too.
constexpr size_t kMostExamples = 4;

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
  // `dumps` are those that have no log. With only those, the log folder is not read.
  Reporter(const Options& options, std::vector<log::Dump> dumps)
      : dumps_(std::move(dumps)),
        logs_(options.paths.empty() && !dumps_.empty() ? Logs() : Logs(options)),
        all_(options.all),
        repeats_(!all_ && logs_.size() > kMostExamples),
        progress_("reading", logs_.size()) {
    WatchOpenWaits(logs_.identities());
    for (const log::Dump& dump : dumps_) {
      if (dump.damage.empty()) continue;
      std::cerr << "gpuguard: " << Printable(dump.path) << ": " << Join(dump.damage, "; ") << '\n';
    }
  }

  void PrintJson() {
    const bool on_terminal = isatty(STDOUT_FILENO) != 0;
    const auto print = [&](const Json& process) {
      if (on_terminal) ProgressLine::Clear();
      std::cout << (parts_++ == 0 ? "{\n  \"schema\": 1,\n  \"processes\": [\n" : ",\n") << "    "
                << Nested(process, 4);
      if (on_terminal) std::cout << std::flush;
    };
    for (const log::Dump& dump : dumps_) print(render::DumpJson(dump));
    std::vector<Member> members;
    for (size_t i = 0; i < logs_.size(); ++i) {
      Examine(i, members,
              [&](const log::Snapshot& log, const Findings& findings, auto& namer,
                  const Member& member) {
                print(render::WholeProcessJson(log, findings, member, namer));
              });
    }
    ProgressLine::Clear();
    if (parts_ == 0) return;
    Json runs = Json::array();
    for (Job& job : diagnose::MergeJobs(std::move(members))) {
      if (job.members.size() == 1 && !logs_.from_folders()) job.missing.clear();
      first_.Add(job);
      runs.push_back(render::JobJson(job));
    }
    const std::optional<log::Identity> first = first_.get();
    std::cout << "\n  ],\n  \"runs\": " << Nested(runs, 2) << ",\n  \"first_failure\": "
              << Nested(first ? render::ProcessJson(*first) : Json(), 2) << "\n}\n";
  }

  void PrintText() {
    for (const log::Dump& dump : dumps_) {
      BeginPart();
      Print(render::DumpDocument(dump));
    }
    for (const log::Run& run : logs_.runs()) IsJob(run) ? PrintJob(run) : PrintEach(run);
    ProgressLine::Clear();
    const render::Document repeats = repeats_.Summary();
    Print(repeats);
    const std::optional<log::Identity> first = first_.get();
    if (first && (parts_ > 1 || !repeats.lines.empty())) {
      const size_t runs = logs_.runs().size();
      render::Document ending;
      ending.Blank();
      ending.Add(render::Style::kFailure, "First failure",
                 runs > 1 ? Cat(" in ", runs, " runs") : "", ": ", render::ProcessText(*first));
      Print(ending);
    }
  }

  void WritePage(OutputFile& file) {
    std::vector<Job> jobs;
    size_t read = 0;
    for (const log::Run& run : logs_.runs()) {
      std::vector<Member> members;
      for (const size_t i : run) Examine(i, members, [&](const auto&...) { ++read; });
      if (members.empty()) continue;
      Job& job = jobs.emplace_back(diagnose::MergeJob(std::move(members)));
      if (!IsJob(run)) job.missing.clear();
      first_.Add(job);
    }
    ProgressLine::Clear();
    if (jobs.empty()) return;
    file.Write(render::html::Page(std::move(jobs), first_.get(), read < logs_.size(),
                                  std::bind_front(&Reporter::Read, this)));
    file.Finish();
  }

  int status() const {
    const auto is_damaged = [](const log::Dump& dump) { return !dump.damage.empty(); };
    if (logs_.had_errors() || std::ranges::any_of(dumps_, is_damaged)) return kCouldNotRun;
    return first_.get() || std::ranges::any_of(dumps_, &log::Dump::exception) ? kFailureFound
                                                                              : kAllWell;
  }

 private:
  static std::string Nested(const Json& json, size_t margin) {
    std::string text;
    for (const char letter : render::Dump(json, 2)) {
      text += letter;
      if (letter == '\n') text.append(margin, ' ');
    }
    return text;
  }

  void Read(const std::string& path, const render::html::LogVisitor& visit) {
    logs_.Read(path, [&](const log::Snapshot& log) {
      render::SiteNamer namer(symbolizer_, log);
      visit(log, namer);
    });
  }

  template <class Visit>
  void Examine(size_t index, std::vector<Member>& members, Visit visit) {
    progress_.Step();
    Read(logs_.files()[index], [&](const log::Snapshot& log, render::SiteNamer& namer) {
      const Findings findings = diagnose::Diagnose(log);
      Member member = render::Describe(log, findings, namer);
      visit(log, findings, namer, member);
      first_.Add(member, findings);
      members.push_back(std::move(member));
    });
  }

  // One rank's log that was named by its path is shown alone; the other ranks are not missing.
  bool IsJob(const log::Run& run) const {
    return std::ranges::any_of(run, [&](size_t i) {
      const log::Identity& log = logs_.identities()[i];
      return log.rank >= 0 && (run.size() > 1 || (log.world_size > 1 && logs_.from_folders()));
    });
  }

  void BeginPart() {
    ProgressLine::Clear();
    if (parts_++ != 0) std::cout << '\n';
  }

  void PrintEach(const log::Run& run) {
    std::vector<Member> members;
    for (const size_t i : run) {
      Examine(i, members,
              [&](const log::Snapshot& log, const Findings& findings, auto& namer,
                  const Member& member) {
                Symptoms symptoms;
                symptoms.Add(findings, log);
                if (repeats_.Fold(symptoms, member.role, false, render::ProcessText(log))) return;
                BeginPart();
                Print(render::ProcessDocument(log, findings, namer));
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

  void PrintJob(const log::Run& run) {
    std::vector<Member> members;
    render::JobChanges changes;
    Symptoms symptoms;
    for (const size_t i : run) {
      Examine(i, members, [&](const log::Snapshot& log, const Findings& findings, const auto&...) {
        changes.Add(log);
        symptoms.Add(findings, log);
      });
    }
    if (members.empty()) return;
    const Job job = diagnose::MergeJob(std::move(members));
    first_.Add(job);
    if (repeats_.Fold(symptoms, job.outcome(), true, render::JobName(job))) return;
    BeginPart();
    Print(render::JobDocument(job));
    Print(changes.Summary());
    const std::vector<size_t> shown = ShownInFull(job);
    for (const size_t i : shown) {
      Read(job.members[i].identity.path, [&](const log::Snapshot& log, render::SiteNamer& namer) {
        std::cout << '\n';
        Print(render::ProcessDocument(log, diagnose::Diagnose(log), namer));
      });
    }
    if (shown.size() < job.members.size()) {
      std::cout << "\ngpuguard report --all shows "
                << Count(job.members.size() - shown.size(), "more process", "more processes")
                << " in full.\n";
    }
  }

  std::vector<log::Dump> dumps_;
  Logs logs_;
  bool all_;
  RepeatFilter repeats_;
  ProgressLine progress_;
  symbols::Symbolizer symbolizer_;
  FirstFailure first_;
  size_t parts_ = 0;
};

}  // namespace

int Report(const Options& options) {
  Options of_logs = options;
  std::vector<log::Dump> dumps = JoinDumps(of_logs.paths);
  if (options.output && !dumps.empty()) {
    throw std::runtime_error(Cat(dumps[0].path, ": a page needs the log of this dump's process"));
  }
  std::optional<OutputFile> page;
  if (options.output) page.emplace(*options.output);
  Reporter reporter(of_logs, std::move(dumps));
  if (page) {
    reporter.WritePage(*page);
  } else {
    options.json ? reporter.PrintJson() : reporter.PrintText();
  }
  return reporter.status();
}

}  // namespace gpuguard::cli

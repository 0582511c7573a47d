#include "cli/run/job_verdict.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "analysis/diagnose/diagnose.h"
#include "analysis/diagnose/job.h"
#include "analysis/render/job_text.h"
#include "analysis/render/one_line.h"
#include "analysis/render/text.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/commands/dumps.h"
#include "cli/run/restarts.h"
#include "log/identity.h"
#include "log/runs.h"

namespace gpuguard::cli {
namespace {

constexpr size_t kMostVerdicts = 4;
constexpr size_t kMostPaths = 2;
constexpr size_t kMostRuns = 3;
constexpr uint64_t kDyingNs = 2'000'000'000;

struct Process {
  std::string path;
  std::string live_path;
  std::map<std::string, std::string> printed_to;  // By finding.

  // After a kill, a folder on the network has an older copy or none.
  const std::string& file() const {
    return access(live_path.c_str(), F_OK) == 0 ? live_path : path;
  }
};

std::vector<Process> ProcessesIn(const std::vector<diagnose::ManifestEntry>& manifest) {
  std::vector<Process> processes;
  std::map<std::string, size_t> index;
  for (const diagnose::ManifestEntry& entry : manifest) {
    const auto [known, fresh] = index.try_emplace(entry.path, processes.size());
    if (fresh) processes.push_back({entry.path, entry.live_path, {}});
    if (entry.finding.empty()) continue;
    processes[known->second].printed_to[entry.finding] = entry.printed_to;
  }
  return processes;
}

class Judge {
 public:
  explicit Judge(int status) : status_(status) {}

  void Read(const Process& process) {
    Visit(process, [&](const log::Snapshot& log, const auto& findings, render::SiteNamer& namer) {
      members_.push_back(render::Describe(log, findings, namer));
      by_file_[log.path] = &process;
      if (status_ == 0 || log.damage.empty()) return;
      text_ +=
          Cat("gpuguard: ", Printable(log.path), ": ", Printable(Join(log.damage, "; ")), '\n');
    });
  }

  // GPUGUARD_FORMAT=json: a line for each finding that has not come this way, and no prose.
  std::string JsonLines(const Process& process) {
    std::string lines;
    Visit(process, [&](const log::Snapshot& log, const auto& findings, render::SiteNamer& namer) {
      for (const diagnose::Finding& finding : findings) {
        const auto printed = process.printed_to.find(diagnose::FindingKey(finding));
        const std::string where = printed != process.printed_to.end() ? printed->second : "";
        const auto* oom = std::get_if<diagnose::OomFinding>(&finding);
        if (where == own_stderr_ || where.starts_with(diagnose::kPassedOn) ||
            (oom != nullptr && oom->caught) ||
            std::holds_alternative<diagnose::LeakFinding>(finding) ||
            (status_ == 0 && std::holds_alternative<diagnose::UnfinishedFinding>(finding))) {
          continue;
        }
        lines += render::FindingLine(finding, log, namer) + '\n';
      }
    });
    return lines + std::exchange(text_, "");
  }

  std::string Finish() {
    bool has_findings = false;
    const std::vector<diagnose::Job> jobs = diagnose::MergeJobs(members_);
    for (const diagnose::Job& job : jobs) {
      has_findings = has_findings || job.has_findings();
      if (job.has_ranks() && job.members.size() > 1) {
        TellOfRanks(job);
      } else {
        for (const diagnose::Member& member : job.members) TellOf(member);
      }
    }
    if (WIFSIGNALED(status_) && !has_findings && !members_.empty()) {
      text_ += Cat("gpuguard: the job was ended by signal ", WTERMSIG(status_), " (",
                   strsignal(WTERMSIG(status_)), "), with no GPU failure on record\n");
      PointTo(members_);
    }
    if (!passed_over_.empty()) {
      text_ += Cat("gpuguard: findings of ", Count(passed_over_.size(), "process", "processes"),
                   " are not shown here\n");
      PointTo(passed_over_);
    }
    if (status_ == 0) text_ += RestartNews(jobs);
    return text_;
  }

 private:
  template <class Use>
  void Visit(const Process& process, Use use) try {
    log::Snapshot log = log::ReadFile(process.file());
    AttachDump(log);
    render::SiteNamer namer(symbolizer_, log);
    use(log, diagnose::Diagnose(log), namer);
  } catch (const log::ReadError& error) {
    // A job that succeeds is free to clear its logs away.
    if (status_ == 0) return;
    text_ += Cat("gpuguard: ", Printable(process.path), ": ", Printable(error.what()), '\n');
  }

  // The other ranks' verdicts would bury the first failure's.
  void TellOfRanks(const diagnose::Job& job) {
    if (status_ == 0 && !job.first_failure) return;
    if (job.first_failure) TellOf(job.members[*job.first_failure]);
    if (!job.first_failure && !job.has_findings()) return;
    text_ += "gpuguard: " + render::JobDocument(job).Text();
    PointTo(job.members);
  }

  void TellOf(const diagnose::Member& member) {
    if (!member.has_findings) return;
    const Process& process = *by_file_.at(member.identity.path);
    bool whole = true;
    Visit(process, [&](const log::Snapshot& log, const auto& findings, render::SiteNamer& namer) {
      for (const diagnose::Finding& finding : findings) {
        if (std::holds_alternative<diagnose::LeakFinding>(finding)) continue;
        const auto* oom = std::get_if<diagnose::OomFinding>(&finding);
        if (oom != nullptr && oom->caught) continue;
        const auto printed = process.printed_to.find(diagnose::FindingKey(finding));
        const std::string where = printed != process.printed_to.end() ? printed->second : "";
        if (where == own_stderr_) continue;
        // A launcher's pipe most likely leads here. A pool kills the workers that it is done with.
        if (where.starts_with(diagnose::kPassedOn) || verdicts_ == kMostVerdicts ||
            (status_ == 0 && std::holds_alternative<diagnose::UnfinishedFinding>(finding))) {
          whole = false;
          continue;
        }
        ++verdicts_;
        text_ += render::FindingText(finding, log, namer, render::Length::kVerdict);
      }
    });
    if (!whole) passed_over_.push_back(member);
  }

  // Never to a folder, which may hold other jobs' failures.
  void PointTo(const std::vector<diagnose::Member>& members) {
    std::vector<log::Identity> logs;
    std::ranges::transform(members, std::back_inserter(logs), &diagnose::Member::identity);
    const auto quoted = [](const log::Identity& log) { return Printable(ShellQuote(log.path)); };
    if (logs.size() <= kMostPaths) {
      text_ += "  Full report: gpuguard report";
      for (const log::Identity& log : logs) text_ += Cat(' ', quoted(log));
      text_ += '\n';
      return;
    }
    const std::vector<log::Run> runs = log::GroupIntoRuns(logs);
    for (const log::Run& run : std::span(runs).first(std::min(runs.size(), kMostRuns))) {
      text_ += Cat("  Full report: gpuguard report ", run.size() > 1 ? "--run-of " : "",
                   quoted(logs[run[0]]), '\n');
    }
    if (runs.size() > kMostRuns) {
      text_ += Cat("  gpuguard list shows ", Count(runs.size() - kMostRuns, "more run"), ".\n");
    }
  }

  const int status_;
  const std::string own_stderr_ = diagnose::StderrKey();
  symbols::Symbolizer symbolizer_;
  std::vector<diagnose::Member> members_;
  std::map<std::string, const Process*> by_file_;
  std::vector<diagnose::Member> passed_over_;
  size_t verdicts_ = 0;
  std::string text_;
};

}  // namespace

void AwaitTheDying(const std::vector<diagnose::ManifestEntry>& manifest) {
  const Deadline deadline(kDyingNs);
  for (const Process& process : ProcessesIn(manifest)) {
    while (log::GlanceAt(process.file()).value_or(log::Glance()).locked && deadline.Pause()) {
    }
  }
}

std::string JobVerdict(const std::vector<diagnose::ManifestEntry>& manifest, int status,
                       Verbosity verbosity, OutputFormat format) {
  if (verbosity == Verbosity::kQuiet) return {};
  const std::vector<Process> processes = ProcessesIn(manifest);
  if (processes.empty() && verbosity != Verbosity::kWarn) {
    return "gpuguard: the job left no log; if it used a GPU, see gpuguard doctor PROGRAM\n";
  }
  if (status != 0) {
    std::vector<std::string> logs;
    std::ranges::transform(processes, std::back_inserter(logs), &Process::file);
    JoinUsersDumps(std::move(logs));
  }
  Judge judge(status);
  if (format == OutputFormat::kJson) {
    std::string lines;
    for (const Process& process : processes) lines += judge.JsonLines(process);
    return lines;
  }
  for (const Process& process : processes) judge.Read(process);
  return judge.Finish();
}

}  // namespace gpuguard::cli

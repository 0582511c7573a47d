#include <filesystem>
#include <iostream>

#include "cli/commands.h"
#include "cli/logs.h"
#include "cli/progress_line.h"
#include "diagnose/diagnose.h"
#include "report/event_text.h"
#include "report/job_json.h"
#include "report/job_text.h"
#include "report/story.h"
#include "support/text.h"

namespace gpuguard::cli {
namespace {

using diagnose::Job;
using diagnose::Member;

constexpr size_t kCommandWidth = 80;

const Member& Lead(const Job& job) { return job.members[job.groups[0][0]]; }

uint64_t SizeOf(const Job& job) {
  uint64_t bytes = 0;
  for (const Member& member : job.members) {
    std::error_code error;
    const uint64_t size = std::filesystem::file_size(member.identity.path, error);
    if (!error) bytes += size;
  }
  return bytes;
}

report::Json RunJson(const Job& job, size_t number) {
  report::Json json = {
      {"number", number}, {"command", Lead(job).identity.command}, {"log_bytes", SizeOf(job)}};
  json.update(report::JobJson(job));
  return json;
}

void PrintRun(const Job& job, size_t number) {
  const Member& lead = Lead(job);
  const std::string margin(5, ' ');
  const std::string hosts =
      job.hosts > 1 ? Count(job.hosts, "host") : Printable(lead.identity.host);
  std::cout << Padded(Cat(number), 4) << ' '
            << report::TimeText(job.members[0].identity.start_ns).substr(0, 19) << "Z  "
            << Padded(diagnose::NameOf(job.outcome()), 10) << "  "
            << Printable(Shorten(lead.identity.command, kCommandWidth)) << '\n'
            << margin << (job.has_ranks() ? report::JobName(job) + ": " : "")
            << Count(job.members.size(), "log") << " from " << hosts << ", "
            << HumanBytes(SizeOf(job))
            << (job.missing.empty() ? "" : "; no log of " + report::RanksText(job.missing)) << '\n';
  if (lead.role < diagnose::Role::kRunning) {
    std::cout << margin << report::MembersText(job, job.groups[0]) << ": " << lead.story << '\n';
  }
}

}  // namespace

int List(const Options& options) {
  Logs logs(options.paths, Logs::Default::kEveryRun);
  symbols::Symbolizer symbolizer;
  ProgressLine progress("reading", logs.size());
  report::Json runs = report::Json::array();
  size_t listed = 0;
  size_t number = logs.runs().size() + 1;
  for (const diagnose::Run& run : logs.runs()) {
    --number;
    std::vector<Member> members;
    for (const size_t i : run) {
      progress.Step();
      logs.Read(logs.files()[i], [&](const log::Snapshot& log) {
        report::SiteNamer namer(symbolizer, log);
        members.push_back(report::Describe(log, diagnose::Diagnose(log), namer));
      });
    }
    if (members.empty()) continue;
    const Job job = diagnose::MergeJob(std::move(members));
    if (options.json) {
      runs.push_back(RunJson(job, number));
      continue;
    }
    ProgressLine::Clear();
    if (listed++ == 0) std::cout << "RUN  STARTED               OUTCOME     COMMAND\n";
    PrintRun(job, number);
  }
  ProgressLine::Clear();
  if (options.json) {
    std::cout << report::Dump({{"schema", 1}, {"runs", std::move(runs)}}, 2) << '\n';
  } else if (listed != 0) {
    std::cout << "\nFor one of them: gpuguard report --run N";
    for (const std::string& path : options.paths) std::cout << ' ' << Printable(ShellQuote(path));
    std::cout << '\n';
  } else if (!logs.had_errors()) {
    std::cout << "No runs.\n";
  }
  return logs.had_errors() ? kCouldNotRun : kAllWell;
}

}  // namespace gpuguard::cli

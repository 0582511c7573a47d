#include <sys/stat.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/logs.h"
#include "cli/progress_line.h"
#include "diagnose/diagnose.h"
#include "log/space.h"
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

struct Size {
  uint64_t apparent = 0;
  uint64_t on_disk = 0;
};

Size SizeOf(const Job& job) {
  Size size;
  for (const Member& member : job.members) {
    struct stat status {};
    if (stat(member.identity.path.c_str(), &status) != 0) continue;
    size.apparent += status.st_size;
    size.on_disk += log::BytesOnDisk(status);
  }
  return size;
}

report::Json RunJson(const Job& job, size_t number) {
  const Size size = SizeOf(job);
  report::Json json = {{"number", number},
                       {"command", Lead(job).identity.command},
                       {"log_bytes", size.apparent},
                       {"disk_bytes", size.on_disk}};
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
            << HumanBytes(SizeOf(job).on_disk)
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

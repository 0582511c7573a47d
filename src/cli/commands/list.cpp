#include <sys/stat.h>

#include <iostream>

#include "analysis/diagnose/diagnose.h"
#include "analysis/render/event_text.h"
#include "analysis/render/job_text.h"
#include "analysis/render/json.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/logs.h"
#include "cli/commands/progress_line.h"
#include "log/space.h"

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

render::Json RunJson(const Job& job, size_t number) {
  const Size size = SizeOf(job);
  render::Json json = {{"number", number},
                       {"command", Lead(job).identity.command},
                       {"log_bytes", size.apparent},
                       {"disk_bytes", size.on_disk}};
  json.update(render::JobJson(job));
  return json;
}

void PrintRun(const Job& job, size_t number) {
  const Member& lead = Lead(job);
  const std::string margin(5, ' ');
  const std::string hosts =
      job.hosts > 1 ? Count(job.hosts, "host") : Printable(lead.identity.host);
  std::cout << Padded(Cat(number), 4) << ' '
            << render::TimeText(job.members[0].identity.start_ns).substr(0, 19) << "Z  "
            << Padded(diagnose::NameOf(job.outcome()), 10) << "  "
            << Printable(Shorten(lead.identity.command, kCommandWidth)) << '\n'
            << margin << (job.has_ranks() ? render::JobName(job) + ": " : "")
            << Count(job.members.size(), "log") << " from " << hosts << ", "
            << HumanBytes(SizeOf(job).on_disk)
            << (job.missing.empty() ? "" : "; no log of " + render::RanksText(job.missing)) << '\n';
  if (lead.role < diagnose::Role::kRunning) {
    std::cout << margin << render::MembersText(job, job.groups[0]) << ": " << lead.description
              << '\n';
  }
}

}  // namespace

int List(const Options& options) {
  Logs logs(options.paths, Logs::Default::kEveryRun);
  symbols::Symbolizer symbolizer;
  ProgressLine progress("reading", logs.size());
  render::Json runs = render::Json::array();
  size_t listed = 0;
  size_t number = logs.runs().size() + 1;
  for (const log::Run& run : logs.runs()) {
    --number;
    std::vector<Member> members;
    for (const size_t i : run) {
      progress.Step();
      logs.Read(logs.files()[i], [&](const log::Snapshot& log) {
        render::SiteNamer namer(symbolizer, log);
        members.push_back(render::Describe(log, diagnose::Diagnose(log), namer));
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
    std::cout << render::Dump({{"schema", 1}, {"runs", std::move(runs)}}, 2) << '\n';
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

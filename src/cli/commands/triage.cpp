#include "analysis/diagnose/triage.h"

#include <iostream>
#include <optional>
#include <set>
#include <utility>

#include "analysis/diagnose/diagnose.h"
#include "analysis/render/html/triage_page.h"
#include "analysis/render/triage_text.h"
#include "cli/commands/colour.h"
#include "cli/commands/commands.h"
#include "cli/commands/logs.h"
#include "cli/commands/output_file.h"
#include "cli/commands/progress_line.h"

namespace gpuguard::cli {
namespace {

// One log is in memory at a time. Only the examples have their frames named.
diagnose::Fleet GroupFindings(Logs& logs, symbols::Symbolizer& symbolizer) {
  diagnose::Triage triage;
  ProgressLine progress("reading", logs.size());
  for (const log::Run& run : logs.runs()) {
    // Logs get copied between hosts.
    std::set<std::pair<decltype(log::Identity().process()), uint64_t>> seen;
    for (const size_t i : run) {
      progress.Step();
      logs.Read(logs.files()[i], [&](const log::Snapshot& log) {
        if (!seen.emplace(log::IdentityOf(log).process(), log.header.last_ns).second) return;
        triage.Add(log, diagnose::Diagnose(log), [&](const diagnose::Finding& finding) {
          render::SiteNamer namer(symbolizer, log);
          return render::ExampleOf(finding, namer);
        });
      });
    }
    triage.EndRun();
  }
  return std::move(triage).Finish();
}

}  // namespace

int Triage(const Options& options) {
  std::optional<OutputFile> page;
  if (options.output) page.emplace(*options.output);
  Logs logs(options.paths, Logs::Default::kEveryRun);
  symbols::Symbolizer symbolizer;
  const diagnose::Fleet fleet = GroupFindings(logs, symbolizer);
  // "No finding" would pass for good news.
  if (fleet.logs.processes == 0) {
    if (!logs.had_errors())
      std::cerr << "gpuguard: no logs here; give a folder, or set GPUGUARD_DIR\n";
    return kCouldNotRun;
  }
  if (page) {
    const auto read = [&](const std::string& path, const render::html::LogVisitor& visit) {
      logs.Read(path, [&](const log::Snapshot& log) {
        render::SiteNamer namer(symbolizer, log);
        visit(log, namer);
      });
    };
    page->Write(render::html::TriagePage(fleet, logs.had_errors(), read));
    page->Finish();
  } else if (options.json) {
    std::cout << render::Dump(render::FleetJson(fleet), 2) << '\n';
  } else {
    Print(render::FleetDocument(fleet, options.all));
  }
  return logs.had_errors() ? kCouldNotRun : fleet.bugs.empty() ? kAllWell : kFailureFound;
}

}  // namespace gpuguard::cli

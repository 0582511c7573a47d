#include <iostream>

#include "cli/commands.h"
#include "cli/logs.h"
#include "diagnose/diagnose.h"
#include "log/usage.h"
#include "report/json.h"
#include "report/memory_text.h"
#include "report/text.h"
#include "support/text.h"

namespace gpuguard::cli {

int Memory(const Options& options) {
  Logs logs(options);
  symbols::Symbolizer symbolizer;
  report::Json processes = report::Json::array();
  size_t read = 0;

  logs.ForEach([&](const log::Snapshot& log) {
    const auto usage = log::ReadUsage(log);
    if (!usage && !log.damage.empty()) return;
    if (!usage && log::StateOf(log) == log::State::kUnknown) {
      throw log::ReadError(Join(diagnose::Notices(log), "; "));
    }
    if (!usage) throw log::ReadError("the gpuguard that wrote it kept no accounts of memory");
    report::SiteNamer namer(symbolizer, log);
    const std::string command = log::CommandOf(log);
    if (options.json) {
      report::Json json = report::ProcessJson(log);
      json.update({{"command", command}, {"log", log.path}, {"state", NameOf(log::StateOf(log))}});
      json.update(report::MemoryJson(*usage, log, namer));
      json["notices"] = report::NotesOn(log, namer);
      processes.push_back(std::move(json));
      return;
    }
    std::cout << (read++ != 0 ? "\n" : "") << "Process: " << report::ProcessText(log) << " ("
              << NameOf(log::StateOf(log)) << ")\nCommand: " << Printable(Shorten(command, 200))
              << "\n\n"
              << report::MemoryText(*usage, log, namer);
    for (const std::string& note : report::NotesOn(log, namer))
      std::cout << "Note: " << Printable(note) << '\n';
  });

  if (!processes.empty()) {
    std::cout << report::Dump({{"schema", 1}, {"processes", std::move(processes)}}, 2) << '\n';
  }
  return logs.had_errors() ? kCouldNotRun : kAllWell;
}

}  // namespace gpuguard::cli

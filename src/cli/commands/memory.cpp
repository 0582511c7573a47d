#include <iostream>

#include "analysis/diagnose/diagnose.h"
#include "analysis/render/json.h"
#include "analysis/render/memory_text.h"
#include "analysis/render/process_text.h"
#include "analysis/render/text.h"
#include "base/text.h"
#include "cli/commands/colour.h"
#include "cli/commands/commands.h"
#include "cli/commands/logs.h"
#include "log/usage.h"

namespace gpuguard::cli {

int Memory(const Options& options) {
  Logs logs(options);
  symbols::Symbolizer symbolizer;
  render::Json processes = render::Json::array();
  size_t read = 0;

  logs.ForEach([&](const log::Snapshot& log) {
    const auto usage = log::ReadUsage(log);
    if (!usage && !log.damage.empty()) return;
    if (!usage && log::StateOf(log) == log::State::kUnknown) {
      throw log::ReadError(Join(diagnose::Notices(log), "; "));
    }
    if (!usage) throw log::ReadError("the gpuguard that wrote it kept no accounts of memory");
    render::SiteNamer namer(symbolizer, log);
    if (options.json) {
      render::Json json = render::ProcessJson(log);
      json.update({{"command", log::CommandOf(log)},
                   {"log", log.path},
                   {"state", NameOf(log::StateOf(log))}});
      json.update(render::MemoryJson(*usage, log, namer));
      json["notices"] = render::NotesOn(log, namer);
      processes.push_back(std::move(json));
      return;
    }
    if (read++ != 0) std::cout << '\n';
    render::Document document = render::ProcessHeading(log);
    document.Blank();
    document.Append(render::MemoryDocument(*usage, log, namer));
    document.Notes(render::NotesOn(log, namer));
    Print(document);
  });

  if (!processes.empty()) {
    std::cout << render::Dump({{"schema", 1}, {"processes", std::move(processes)}}, 2) << '\n';
  }
  return logs.had_errors() ? kCouldNotRun : kAllWell;
}

}  // namespace gpuguard::cli

#include <iostream>
#include <map>

#include "cli/commands.h"
#include "cli/logs.h"
#include "report/event_text.h"
#include "report/json.h"
#include "report/text.h"
#include "support/text.h"

namespace gpuguard::cli {

int Events(const Options& options) {
  Logs logs(options.paths);
  symbols::Symbolizer symbolizer;
  logs.ForEach([&](const log::Snapshot& log) {
    report::SiteNamer namer(symbolizer, log);
    const auto events =
        std::span(log.events).last(std::min<uint64_t>(options.last, log.events.size()));
    if (!options.json && logs.size() > 1) std::cout << "== " << report::ProcessText(log) << '\n';

    std::map<log::Site, std::string> sites;
    for (const log::Event& event : events) {
      if (options.json) {
        report::Json json = report::EventJson(event, namer);
        json["pid"] = log.header.pid;
        std::cout << report::Dump(json) << '\n';
        continue;
      }
      std::string& site = sites[event.site];
      if (site.empty()) site = namer.Place(event);
      std::cout << report::EventLine(event, namer, site) << '\n';
    }

    const uint64_t calls = log.header.sections[log::kEvents].used;
    if (events.size() < std::min(options.last, calls)) {
      std::cerr << "gpuguard: the log keeps " << events.size() << " of " << calls
                << " calls; GPUGUARD_LOG_SIZE sets how many\n";
    }
    for (const std::string& note : namer.StaleFiles())
      std::cerr << "gpuguard: " << Printable(note) << '\n';
  });
  return logs.had_errors() ? kCouldNotRun : kAllWell;
}

}  // namespace gpuguard::cli

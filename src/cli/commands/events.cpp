#include <iostream>
#include <map>

#include "analysis/render/call_roles.h"
#include "analysis/render/event_text.h"
#include "analysis/render/json.h"
#include "analysis/render/text.h"
#include "base/text.h"
#include "cli/commands/colour.h"
#include "cli/commands/commands.h"
#include "cli/commands/event_filter.h"
#include "cli/commands/logs.h"

namespace gpuguard::cli {
namespace {

using render::Style;

Style StyleOf(const log::Event& event) {
  if (render::HasFailed(event)) return Style::kFailure;
  return render::HasReturned(event) ? Style::kPlain : Style::kWarning;
}

}  // namespace

int Events(const Options& options) {
  const EventFilter filter(options);
  bool none_chosen = true;
  Logs logs(options);
  symbols::Symbolizer symbolizer;
  logs.ForEach([&](const log::Snapshot& log) {
    render::SiteNamer namer(symbolizer, log);
    const std::vector<log::Event> events = filter.Choose(log);
    none_chosen = none_chosen && events.empty();
    if (!options.json && logs.size() > 1 && !(events.empty() && filter.narrows())) {
      std::cout << Paint("== " + render::ProcessText(log), Style::kHeading) << '\n';
    }

    const render::Json process = render::ProcessJson(log);
    std::map<log::Site, std::string> sites;
    for (const log::Event& event : events) {
      if (options.json) {
        render::Json json = render::EventJson(event, namer);
        json.update(process);
        std::cout << render::Dump(json) << '\n';
        continue;
      }
      std::string& site = sites[event.site];
      if (site.empty()) site = namer.Place(event);
      std::cout << Paint(render::EventStamp(event), Style::kFaint)
                << Paint(render::CallText(event, namer, site), StyleOf(event)) << '\n';
    }

    PrintNotes(log, render::NotesOn(log, namer));
  });
  if (none_chosen && filter.narrows() && options.last != 0 && !logs.had_errors()) {
    std::cerr << "gpuguard: no call passes these filters"
              << (options.filters.kernels.empty() ? "" : "; a part of a name needs stars: '*part*'")
              << '\n';
  }
  return logs.had_errors() ? kCouldNotRun : kAllWell;
}

}  // namespace gpuguard::cli

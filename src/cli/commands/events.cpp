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

using render::Tone;

std::string PaintEvent(const log::Event& event, std::string_view line) {
  const size_t call = line.find(' ', line.find(" thread ") + sizeof " thread");
  const Tone tone = render::HasFailed(event)      ? Tone::kFailure
                    : !render::HasReturned(event) ? Tone::kWarning
                                                  : Tone::kPlain;
  return Paint(line.substr(0, call), Tone::kFaint) + Paint(line.substr(call), tone);
}

}  // namespace

int Events(const Options& options) {
  const EventFilter filter(options);
  const bool colour = WantsColour();
  bool none_chosen = true;
  Logs logs(options);
  symbols::Symbolizer symbolizer;
  logs.ForEach([&](const log::Snapshot& log) {
    render::SiteNamer namer(symbolizer, log);
    const std::vector<log::Event> events = filter.Choose(log);
    none_chosen = none_chosen && events.empty();
    if (!options.json && logs.size() > 1 && !(events.empty() && filter.narrows())) {
      std::cout << Paint("== " + render::ProcessText(log), colour ? Tone::kHeading : Tone::kPlain)
                << '\n';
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
      const std::string line = render::EventLine(event, namer, site);
      std::cout << (colour ? PaintEvent(event, line) : line) << '\n';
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

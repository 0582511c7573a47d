#include <iostream>
#include <map>

#include "analysis/render/event_text.h"
#include "analysis/render/json.h"
#include "analysis/render/layer_text.h"
#include "analysis/render/text.h"
#include "base/text.h"
#include "cli/commands/colour.h"
#include "cli/commands/commands.h"
#include "cli/commands/event_filter.h"
#include "cli/commands/logs.h"
#include "cli/commands/output_file.h"

namespace gpuguard::cli {
namespace {

using render::Style;

void WriteStacks(OutputFile& out, const log::Event& event, render::SiteNamer& namer) {
  const auto write = [&](std::string_view lead, log::Site site, uint16_t flags) {
    for (const render::SiteLine& line : namer.Lines(site, flags, log::kNone, render::kWholeStack)) {
      out.Write(Cat(lead, line.Text(), '\n'));
    }
  };
  write("    ", event.site, event.flags);
  if (const auto forward = render::ForwardSite(event, namer.heap()))
    write("    forward: ", *forward, 0);
}

void WriteLines(OutputFile& out, const std::vector<log::Event>& events, render::SiteNamer& namer) {
  // Not keyed by kernel: sync mode's wait names none, and should read as its launch does.
  std::map<render::SiteKey, std::string> sites;
  for (const log::Event& event : events) {
    std::string& site = sites[render::KeyOf(event.site, event.flags, log::kNone)];
    if (site.empty()) site = render::PlaceInModel(event, namer);
    const Style style = render::HasFailed(event)     ? Style::kFailure
                        : render::HasReturned(event) ? Style::kPlain
                                                     : Style::kWarning;
    out.Write(Paint(render::EventStamp(event), Style::kFaint));
    out.Write(Paint(render::CallText(event, namer, site), style));
    out.Write("\n");
    if (render::FramesToShow(1) != 1) WriteStacks(out, event, namer);
  }
}

}  // namespace

int Events(const Options& options) {
  const EventFilter filter(options);
  OutputFile out("-");
  bool none_chosen = true;
  Logs logs(options);
  symbols::Symbolizer symbolizer;
  logs.ForEach([&](const log::Snapshot& log) {
    render::SiteNamer namer(symbolizer, log);
    const std::vector<log::Event> events = filter.Choose(log);
    none_chosen = none_chosen && events.empty();
    if (options.json) {
      render::EventJsonWriter writer(log, namer);
      for (const log::Event& event : events) out.Write(writer.LineOf(event));
    } else {
      if (logs.size() > 1 && !(events.empty() && filter.narrows())) {
        out.Write(Paint("== " + render::ProcessText(log), Style::kHeading) + '\n');
      }
      WriteLines(out, events, namer);
    }
    out.Finish();
    PrintNotes(log, render::NotesOn(log, namer));
  });
  out.Finish();  // A log that failed part of the way through has left some lines.
  if (none_chosen && filter.narrows() && options.last != 0 && !logs.had_errors()) {
    std::cerr << "gpuguard: no call passes these filters"
              << (options.filters.kernels.empty() ? "" : "; a part of a name needs stars: '*part*'")
              << '\n';
  }
  return logs.had_errors() ? kCouldNotRun : kAllWell;
}

}  // namespace gpuguard::cli

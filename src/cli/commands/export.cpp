#include <unistd.h>

#include <stdexcept>

#include "analysis/render/text.h"
#include "analysis/render/trace.h"
#include "cli/commands/commands.h"
#include "cli/commands/event_filter.h"
#include "cli/commands/logs.h"
#include "cli/commands/output_file.h"

namespace gpuguard::cli {

int Export(const Options& options) {
  const EventFilter filter(options);
  if (!options.output && isatty(STDOUT_FILENO) != 0) {
    throw std::runtime_error("a trace is not for a terminal; give -o FILE, or redirect the output");
  }
  OutputFile file(options.output.value_or("-"));
  Logs logs(options);
  symbols::Symbolizer symbolizer;
  std::optional<render::TraceWriter> trace;
  logs.ForEach([&](const log::Snapshot& log) {
    // The logs come oldest first.
    if (!trace)
      trace.emplace([&](std::string_view text) { file.Write(text); }, log.header.loaded_ns);
    render::SiteNamer namer(symbolizer, log);
    trace->Add(log, filter.Choose(log), namer);
    PrintNotes(log, render::NotesOn(log, namer));
  });
  if (trace && trace->Finish()) file.Finish();
  return logs.had_errors() ? kCouldNotRun : kAllWell;
}

}  // namespace gpuguard::cli

#include <unistd.h>

#include <stdexcept>

#include "cli/commands.h"
#include "cli/event_filter.h"
#include "cli/logs.h"
#include "cli/output_file.h"
#include "report/text.h"
#include "report/trace.h"

namespace gpuguard::cli {

int Export(const Options& options) {
  const EventFilter filter(options);
  if (!options.output && isatty(STDOUT_FILENO) != 0) {
    throw std::runtime_error("a trace is not for a terminal; give -o FILE, or redirect the output");
  }
  OutputFile file(options.output.value_or("-"));
  Logs logs(options);
  symbols::Symbolizer symbolizer;
  std::optional<report::TraceWriter> trace;
  logs.ForEach([&](const log::Snapshot& log) {
    // The logs come oldest first.
    if (!trace)
      trace.emplace([&](std::string_view text) { file.Write(text); }, log.header.loaded_ns);
    report::SiteNamer namer(symbolizer, log);
    trace->Add(log, filter.Choose(log), namer);
    PrintNotes(log, report::NotesOn(log, namer));
  });
  if (trace && trace->Finish()) file.Finish();
  return logs.had_errors() ? kCouldNotRun : kAllWell;
}

}  // namespace gpuguard::cli

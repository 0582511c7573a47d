#include "analysis/render/process_text.h"

#include <algorithm>
#include <set>

#include "analysis/render/event_text.h"
#include "analysis/render/live_text.h"
#include "analysis/render/text.h"
#include "base/status.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

// Oldest first. Those at exit are folded into one, or they would fill the list.
std::vector<diagnose::FailedCalls> ErrorsToShow(const log::Snapshot& log) {
  std::vector<diagnose::FailedCalls> errors = diagnose::OtherErrors(log);
  const auto at_exit = std::stable_partition(errors.begin(), errors.end(), [](const auto& calls) {
    return calls.first.status != kUnloading;
  });
  for (; errors.end() - at_exit > 1; errors.pop_back()) at_exit->count += errors.back().count;
  return errors;
}

void AddOtherErrors(Document& document, const log::Snapshot& log, SiteNamer& namer) {
  constexpr size_t kMostLines = 20;
  const std::vector<diagnose::FailedCalls> errors = ErrorsToShow(log);
  if (errors.empty()) return;
  document.Plain("Calls that returned an error, which the program may have expected:");
  if (errors.size() > kMostLines) document.Item("(the newest ", kMostLines, "; --json has all)");
  std::set<int> advised;
  for (const auto& calls : std::span(errors).last(std::min(errors.size(), kMostLines))) {
    const auto& [event, count] = calls;
    document.Item(WorkName(event, namer, 100), ": ", ErrorName(event.vendor, event.status), " at ",
                  namer.Place(event), Repeats(count));
    if (!advised.insert(event.status).second) continue;
    for (const std::string_view line : AdviceOn(calls)) document.Detail(line);
  }
}

}  // namespace

Line NoFailure(const log::Snapshot& log) {
  if (!log.damage.empty())
    return {.style = Style::kWarning, .text = "No failure in what is left of a damaged log"};
  const bool whole = log::StateOf(log) != log::State::kUnknown && !log.running;
  return {.style = Style::kGood, .text = whole ? "No failure found" : "No failure so far"};
}

std::vector<log::Event> CallsInProgress(const log::Snapshot& log) {
  return log.running ? diagnose::OpenCalls(log) : std::vector<log::Event>();
}

// HIP refuses some launches with the code of a fault.
Advice AdviceOn(const diagnose::FailedCalls& calls) {
  const log::Event& call = calls.first;
  if (IsSticky(call.vendor, call.status)) return {};
  return AdviceOn(call.vendor, call.status);
}

Document ProcessHeading(const log::Snapshot& log, size_t command_width) {
  Document document;
  const log::Identity process = log::IdentityOf(log);
  const std::string status = process.exit_status ? Cat(" with status ", *process.exit_status) : "";
  document.Property("Process", ProcessText(process), " (", NameOf(process.state), status, ')')
      .style = Style::kHeading;
  document.Property("Command", Printable(Shorten(process.command, command_width)));
  return document;
}

Document LogProperties(const log::Snapshot& log, const SiteNamer& namer) {
  const uint64_t calls = log.header.sections[log::kEvents].used;
  Document document;
  document.Property("Log", Printable(log.path));
  document.Property("Calls", calls, " since ", TimeText(log.header.start_ns),
                    log.events.size() < calls ? Cat("; the log keeps ", log.events.size()) : "");
  document.Append(LiveDocument(log, namer.labels()));
  return document;
}

Document ProcessRemarks(const log::Snapshot& log, std::span<const diagnose::Finding> findings,
                        SiteNamer& namer) {
  Document document;
  // A hang's verdict names these calls itself.
  if (std::ranges::none_of(
          findings, [](auto& one) { return std::holds_alternative<diagnose::HangFinding>(one); })) {
    for (const log::Event& call : CallsInProgress(log)) {
      document.Plain("Thread ", call.thread, " is inside ", Printable(log.heap.Text(call.api)),
                     " at ", namer.Place(call));
    }
  }
  AddOtherErrors(document, log, namer);
  if (const uint64_t recovered = log.header.recovered_ooms; recovered != 0) {
    document.Notes({"retries recovered " + Count(recovered, "failed allocation")});
  }
  document.Notes(NotesOn(log, namer));
  return document;
}

Document ProcessDocument(const log::Snapshot& log, std::span<const diagnose::Finding> findings,
                         SiteNamer& namer) {
  Document document = ProcessHeading(log);
  document.Append(LogProperties(log, namer));
  document.Blank();
  for (const diagnose::Finding& finding : findings) {
    document.Append(FindingDocument(finding, log, namer, Length::kFull));
    document.Blank();
  }
  if (findings.empty()) document.lines.emplace_back(NoFailure(log)).text += '.';
  document.Append(ProcessRemarks(log, findings, namer));
  return document;
}

}  // namespace gpuguard::render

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

std::string OtherErrorsText(const log::Snapshot& log, SiteNamer& namer) {
  constexpr size_t kMostLines = 20;
  const std::vector<diagnose::FailedCalls> errors = ErrorsToShow(log);
  if (errors.empty()) return {};
  std::string text = "Calls that returned an error, which the program may have expected:\n";
  if (errors.size() > kMostLines) text += Cat("  (the newest ", kMostLines, "; --json has all)\n");
  std::set<int> advised;
  for (const auto& calls : std::span(errors).last(std::min(errors.size(), kMostLines))) {
    const auto& [event, count] = calls;
    text += Cat("  ", WorkName(event, namer, 100), ": ", ErrorName(event.vendor, event.status),
                " at ", namer.Place(event), Repeats(count), '\n');
    if (!advised.insert(event.status).second) continue;
    for (const std::string_view line : AdviceOn(calls)) text += Cat("    ", line, '\n');
  }
  return text;
}

}  // namespace

std::string CallsText(const log::Snapshot& log) {
  const uint64_t calls = log.header.sections[log::kEvents].used;
  return Cat(calls, " since ", TimeText(log.header.start_ns),
             log.events.size() < calls ? Cat("; the log keeps ", log.events.size()) : "");
}

std::string_view NoFailureText(const log::Snapshot& log) {
  if (!log.damage.empty()) return "No failure in what is left of a damaged log";
  const bool whole = log::StateOf(log) != log::State::kUnknown && !log.running;
  return whole ? "No failure found" : "No failure so far";
}

std::vector<log::Event> CallsInProgress(const log::Snapshot& log) {
  return log.running ? diagnose::OpenCalls(log) : std::vector<log::Event>();
}

std::vector<std::string> OpenCallLines(const log::Snapshot& log,
                                       std::span<const diagnose::Finding> findings,
                                       SiteNamer& namer) {
  std::vector<std::string> lines;
  for (const diagnose::Finding& finding : findings) {
    if (std::holds_alternative<diagnose::HangFinding>(finding)) return lines;
  }
  for (const log::Event& call : CallsInProgress(log)) {
    lines.push_back(Cat("Thread ", call.thread, " is inside ", Printable(log.heap.Text(call.api)),
                        " at ", namer.Place(call)));
  }
  return lines;
}

// The errors at exit are the newest, and would push out all that matter.
std::vector<diagnose::FailedCalls> ErrorsToShow(const log::Snapshot& log) {
  std::vector<diagnose::FailedCalls> errors = diagnose::OtherErrors(log);
  const auto at_exit = std::stable_partition(errors.begin(), errors.end(), [](const auto& calls) {
    return calls.first.status != kUnloading;
  });
  for (; errors.end() - at_exit > 1; errors.pop_back()) at_exit->count += errors.back().count;
  return errors;
}

// HIP refuses some launches with the code of a fault.
Advice AdviceOn(const diagnose::FailedCalls& calls) {
  const log::Event& call = calls.first;
  if (IsSticky(call.vendor, call.status)) return {};
  return AdviceOn(call.vendor, call.status);
}

std::vector<std::string> NotesToShow(const log::Snapshot& log, const SiteNamer& namer) {
  std::vector<std::string> notes = NotesOn(log, namer);
  if (const uint64_t recovered = log.header.recovered_ooms; recovered != 0) {
    notes.insert(notes.begin(), "retries recovered " + Count(recovered, "failed allocation"));
  }
  return notes;
}

std::string WholeProcessText(const log::Snapshot& log, std::span<const diagnose::Finding> findings,
                             SiteNamer& namer) {
  std::string text = Cat("Process: ", ProcessText(log), " (", NameOf(log::StateOf(log)), ")\n");
  text += Cat("Command: ", Printable(Shorten(log::CommandOf(log), 200)), '\n');
  text += Cat("Log:     ", Printable(log.path), "\nCalls:   ", CallsText(log), '\n');
  text += LiveText(log, namer.labels()) + '\n';
  for (const diagnose::Finding& finding : findings) {
    text += FindingText(finding, log, namer, Length::kFull) + '\n';
  }
  if (findings.empty()) text += Cat(NoFailureText(log), ".\n");
  for (const std::string& line : OpenCallLines(log, findings, namer)) text += line + '\n';
  text += OtherErrorsText(log, namer);
  for (const std::string& note : NotesToShow(log, namer)) {
    text += Cat("Note: ", Printable(note), '\n');
  }
  return text;
}

}  // namespace gpuguard::render

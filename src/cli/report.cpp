#include <iostream>
#include <set>

#include "cli/commands.h"
#include "cli/logs.h"
#include "cli/young_waits.h"
#include "diagnose/diagnose.h"
#include "diagnose/errors.h"
#include "report/advice.h"
#include "report/event_text.h"
#include "report/json.h"
#include "report/text.h"
#include "support/text.h"

namespace gpuguard::cli {
namespace {

using report::Json;

// After the findings: only then is it known which binaries they needed.
std::vector<std::string> NotesOn(const log::Snapshot& log, const report::SiteNamer& namer) {
  std::vector<std::string> notes = diagnose::Notices(log);
  std::ranges::move(namer.StaleFiles(), std::back_inserter(notes));
  return notes;
}

std::vector<log::Event> OpenCalls(const log::Snapshot& log) {
  return log.running ? diagnose::OpenCalls(log) : std::vector<log::Event>();
}

// HIP refuses some launches with the code of a fault.
report::Advice AdviceOn(const diagnose::FailedCalls& calls) {
  const log::Event& call = calls.first;
  if (diagnose::IsSticky(call.vendor, call.status)) return {};
  return report::AdviceOn(call.vendor, call.status);
}

Json ProcessJson(const log::Snapshot& log, const std::vector<diagnose::Finding>& findings,
                 report::SiteNamer& namer) {
  const log::Section& events = log.header.sections[log::kEvents];
  Json json = report::ProcessJson(log);
  json.update({{"command", log.heap.Text(log.header.command)},
               {"log", log.path},
               {"state", StateOf(log)},
               {"started", report::TimeText(log.header.start_ns)},
               {"calls", events.used},
               {"calls_in_log", log.events.size()},
               {"recovered_allocation_failures", log.header.recovered_ooms},
               {"findings", Json::array()},
               {"open_calls", Json::array()},
               {"failed_calls", Json::array()}});
  for (const diagnose::Finding& finding : findings) {
    json["findings"].push_back(report::FindingJson(finding, log, namer));
  }
  for (const log::Event& call : OpenCalls(log)) {
    json["open_calls"].push_back(report::EventJson(call, namer));
  }
  for (const diagnose::FailedCalls& calls : diagnose::OtherErrors(log)) {
    Json& call = json["failed_calls"].emplace_back(report::EventJson(calls.first, namer));
    call["count"] = calls.count;
    call["advice"] = AdviceOn(calls);
  }
  json["notices"] = NotesOn(log, namer);
  return json;
}

void PrintOtherErrors(const log::Snapshot& log, report::SiteNamer& namer) {
  constexpr size_t kMostLines = 20;
  std::vector<diagnose::FailedCalls> errors = diagnose::OtherErrors(log);
  if (errors.empty()) return;
  // The errors at exit are the newest, and would push out all that matter.
  const auto at_exit = std::stable_partition(errors.begin(), errors.end(), [](const auto& calls) {
    return calls.first.status != diagnose::kUnloading;
  });
  for (; errors.end() - at_exit > 1; errors.pop_back()) at_exit->count += errors.back().count;
  std::cout << "Calls that returned an error, which the program may have expected:\n";
  if (errors.size() > kMostLines)
    std::cout << "  (the newest " << kMostLines << "; --json has all)\n";
  std::set<int> advised;
  for (const auto& calls : std::span(errors).last(std::min(errors.size(), kMostLines))) {
    const auto& [event, count] = calls;
    std::cout << "  " << report::WorkName(event, namer, 100) << ": "
              << diagnose::ErrorName(event.vendor, event.status) << " at "
              << namer.Lines(event, 1)[0].Text() << report::Repeats(count) << '\n';
    if (!advised.insert(event.status).second) continue;
    for (const std::string_view line : AdviceOn(calls)) std::cout << "    " << line << '\n';
  }
}

void PrintProcess(const log::Snapshot& log, const std::vector<diagnose::Finding>& findings,
                  report::SiteNamer& namer) {
  const uint64_t calls = log.header.sections[log::kEvents].used;
  std::cout << "Process: " << report::ProcessText(log) << " (" << StateOf(log) << ")\n"
            << "Command: " << Printable(Shorten(log.heap.Text(log.header.command), 200)) << '\n'
            << "Log:     " << Printable(log.path) << '\n'
            << "Calls:   " << calls << " since " << report::TimeText(log.header.start_ns)
            << (log.events.size() < calls ? Cat("; the log keeps ", log.events.size()) : "")
            << "\n\n";
  for (const diagnose::Finding& finding : findings) {
    std::cout << report::FindingText(finding, log, namer, report::Length::kFull) << '\n';
  }
  if (findings.empty()) std::cout << (log.running ? "No failure so far.\n" : "No failure found.\n");
  const bool hung = std::ranges::any_of(findings, [](const diagnose::Finding& finding) {
    return std::holds_alternative<diagnose::HangFinding>(finding);
  });
  for (const log::Event& call : hung ? std::vector<log::Event>() : OpenCalls(log)) {
    std::cout << "Thread " << call.thread << " is inside " << Printable(log.heap.Text(call.api))
              << " at " << namer.Lines(call, 1)[0].Text() << '\n';
  }
  PrintOtherErrors(log, namer);
  if (log.header.recovered_ooms != 0) {
    std::cout << "Note: retries recovered " << Count(log.header.recovered_ooms, "failed allocation")
              << '\n';
  }
  for (const std::string& note : NotesOn(log, namer))
    std::cout << "Note: " << Printable(note) << '\n';
}

}  // namespace

int Report(const Options& options) {
  Logs logs(options.paths);
  WatchYoungWaits(logs.files());
  symbols::Symbolizer symbolizer;
  Json json = {{"schema", 1}, {"first_failure", nullptr}, {"processes", Json::array()}};
  uint64_t first_time = UINT64_MAX;
  std::string first_process;
  size_t read = 0;

  logs.ForEach([&](const log::Snapshot& log) {
    report::SiteNamer namer(symbolizer, log.heap, log.header.loaded_ns);
    const std::vector<diagnose::Finding> findings = diagnose::Diagnose(log);
    if (options.json) {
      json["processes"].push_back(ProcessJson(log, findings, namer));
    } else {
      std::cout << (read != 0 ? "\n" : "");
      PrintProcess(log, findings, namer);
    }
    ++read;
    for (const diagnose::Finding& finding : findings) {
      if (diagnose::FailureOrder(finding) >= first_time) continue;
      first_time = diagnose::FailureOrder(finding);
      first_process = report::ProcessText(log);
      json["first_failure"] = report::ProcessJson(log);
    }
  });

  if (options.json && read != 0) std::cout << report::Dump(json, 2) << '\n';
  if (!options.json && read > 1 && !first_process.empty()) {
    std::cout << "\nFirst failure: " << first_process << '\n';
  }
  return logs.had_errors() ? kCouldNotRun : first_process.empty() ? kAllWell : kFailureFound;
}

}  // namespace gpuguard::cli

#include "cli/process_report.h"

#include <iostream>
#include <set>

#include "cli/logs.h"
#include "diagnose/diagnose.h"
#include "diagnose/errors.h"
#include "report/advice.h"
#include "report/event_text.h"
#include "report/live_text.h"
#include "report/text.h"
#include "support/text.h"

namespace gpuguard::cli {
namespace {

using report::Json;

std::vector<log::Event> OpenCalls(const log::Snapshot& log) {
  return log.running ? diagnose::OpenCalls(log) : std::vector<log::Event>();
}

// HIP refuses some launches with the code of a fault.
report::Advice AdviceOn(const diagnose::FailedCalls& calls) {
  const log::Event& call = calls.first;
  if (diagnose::IsSticky(call.vendor, call.status)) return {};
  return report::AdviceOn(call.vendor, call.status);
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
              << diagnose::ErrorName(event.vendor, event.status) << " at " << namer.Place(event)
              << report::Repeats(count) << '\n';
    if (!advised.insert(event.status).second) continue;
    for (const std::string_view line : AdviceOn(calls)) std::cout << "    " << line << '\n';
  }
}

}  // namespace

Json ProcessJson(const log::Snapshot& log, const Findings& findings, const diagnose::Member& member,
                 report::SiteNamer& namer) {
  const std::optional<int> status = member.identity.exit_status;
  const log::Section& events = log.header.sections[log::kEvents];
  Json json = report::ProcessJson(log);
  json.update({{"command", log.heap.Text(log.header.command)},
               {"log", log.path},
               {"state", StateName(log)},
               {"exit_status", status ? Json(*status) : Json()},
               {"role", diagnose::NameOf(member.role)},
               {"started", report::TimeText(log.header.start_ns)},
               {"calls", events.used},
               {"calls_in_log", log.events.size()},
               {"recovered_allocation_failures", log.header.recovered_ooms},
               {"damage", log.damage},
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
  json.update(report::LiveJson(log, namer.labels()));
  json["notices"] = report::NotesOn(log, namer);
  return json;
}

void PrintProcess(const log::Snapshot& log, const Findings& findings,
                  report::SiteNamer& namer) {
  const uint64_t calls = log.header.sections[log::kEvents].used;
  std::cout << "Process: " << report::ProcessText(log) << " (" << StateName(log) << ")\n"
            << "Command: " << Printable(Shorten(log.heap.Text(log.header.command), 200)) << '\n'
            << "Log:     " << Printable(log.path) << '\n'
            << "Calls:   " << calls << " since " << report::TimeText(log.header.start_ns)
            << (log.events.size() < calls ? Cat("; the log keeps ", log.events.size()) : "") << '\n'
            << report::LiveText(log, namer.labels()) << '\n';
  for (const diagnose::Finding& finding : findings) {
    std::cout << report::FindingText(finding, log, namer, report::Length::kFull) << '\n';
  }
  if (findings.empty()) {
    std::cout << (!log.damage.empty() ? "The log is damaged; what is left of it shows no failure.\n"
                  : log.running       ? "No failure so far.\n"
                                      : "No failure found.\n");
  }
  const bool hung = std::ranges::any_of(findings, [](const diagnose::Finding& finding) {
    return std::holds_alternative<diagnose::HangFinding>(finding);
  });
  for (const log::Event& call : hung ? std::vector<log::Event>() : OpenCalls(log)) {
    std::cout << "Thread " << call.thread << " is inside " << Printable(log.heap.Text(call.api))
              << " at " << namer.Place(call) << '\n';
  }
  PrintOtherErrors(log, namer);
  if (log.header.recovered_ooms != 0) {
    std::cout << "Note: retries recovered " << Count(log.header.recovered_ooms, "failed allocation")
              << '\n';
  }
  for (const std::string& note : report::NotesOn(log, namer))
    std::cout << "Note: " << Printable(note) << '\n';
}

}  // namespace gpuguard::cli

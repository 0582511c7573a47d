#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <list>
#include <set>

#include "analysis/diagnose/hangs.h"
#include "analysis/render/live_text.h"
#include "analysis/render/text.h"
#include "base/clock.h"
#include "base/selector.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/set/assignments.h"
#include "cli/commands/set/live_log.h"
#include "cli/commands/set/targets.h"

namespace gpuguard::cli {
namespace {

namespace fs = std::filesystem;
using Assignments = std::vector<log::Assignment>;

// Only so as to say what came of it: a change that is posted needs nothing more from us.
constexpr uint64_t kAnswerTimeoutNs = 1'000'000'000;

struct Recipient {
  explicit Recipient(const Target& which) : target(which), live(which.log) {}

  Target target;
  LiveLog live;
};

bool IsWaiting(const log::SettingChange& change) {
  return change.state == log::ChangeState::kWaiting;
}

const std::string* ValueOf(std::string_view name, const Assignments& assignments) {
  const auto found = std::ranges::find(assignments, name, &log::Assignment::name);
  return found != assignments.end() ? &found->value : nullptr;
}

// The process itself could only warn, on a stderr that nobody may be reading.
void CheckTraceFile(const Target& target, const Assignments& assignments) {
  const std::string* file = ValueOf("GPUGUARD_TRACE", assignments);
  if (file == nullptr || !file->starts_with('/') || target.pid == 0) return;
  // Such as /dev/stdout, which is another file for each process.
  if (StartsWithAny(*file, {"/dev/std", "/dev/fd/", "/proc/"})) return;
  const fs::path path = Cat("/proc/", target.pid, "/root", *file);
  std::error_code ignored;
  const fs::path existing = fs::exists(path, ignored) ? path : path.parent_path() / "";
  const int error = fs::is_directory(path, ignored)       ? EISDIR
                    : access(existing.c_str(), W_OK) != 0 ? errno
                                                          : 0;
  if (error != 0) throw log::ReadError(Cat("it cannot write to ", *file, ": ", ErrorText(error)));
}

std::string WhyWaiting(const log::Snapshot& log) {
  if (log.suspended) return "it is suspended";
  const std::vector<diagnose::Waiter> waiters = diagnose::WaitersOf(log, log::ReadWaits(log));
  for (const diagnose::Waiter& waiter : waiters) {
    if (waiter.polls != 0) continue;
    const uint64_t waited_ns = log.read_ns - std::min(log.read_ns, waiter.since_ns);
    return Cat("it has been inside ", Printable(log.heap.Text(waiter.call.api)), " for ",
               HumanDuration(waited_ns));
  }
  return Cat("its last began ",
             HumanDuration(log.read_ns - std::min(log.read_ns, log.header.last_ns)), " ago");
}

// What the user should know of a change that will do less than it seems to.
std::set<std::string> Caveats(const log::Snapshot& log, const Assignments& assignments) {
  std::set<log::Ref> kernels;
  for (const log::Event& event : log.events) {
    if (event.op == Op::kLaunch) kernels.insert(event.kernel);
  }
  std::set<std::string> caveats;
  for (const char* name : {"GPUGUARD_SYNC", "GPUGUARD_MARKERS"}) {
    const std::string* value = ValueOf(name, assignments);
    const auto selector = value != nullptr ? Selector::Parse(*value) : std::nullopt;
    if (!selector || selector->empty()) continue;
    const auto chosen = [&](log::Ref kernel) {
      return selector->ChoosesKernel(log.heap.Text(kernel));
    };
    if (log.header.fault.frozen != 0) {
      caveats.insert("Its GPU has faulted already, so sync and markers do nothing.");
    } else if (selector->globs_hash() != 0 && !kernels.empty() &&
               std::ranges::none_of(kernels, chosen)) {
      caveats.insert(Cat("No kernel in its log matches ", render::AssignmentText(name, *value),
                         " so far; gpuguard events shows their names."));
    }
  }
  return caveats;
}

// Throws ReadError if the changes will not take effect.
void PrintOutcome(const Recipient& recipient, const Assignments& assignments) {
  const log::Snapshot log = recipient.live.Read(log::Parts::kAll);
  std::vector<std::string> applied;
  std::vector<std::string> waiting;
  std::vector<std::string> replaced;
  const std::vector<log::SettingChange> posted = recipient.live.Posted();
  for (const auto& [name, value] : assignments) {
    const std::string text = render::AssignmentText(name, value);
    const auto change = std::ranges::find(
        posted, name, [](const log::SettingChange& one) { return log::TextIn(one.record.name); });
    if (change != posted.end() && change->state == log::ChangeState::kRefused) {
      throw log::ReadError(Cat("its preload has refused ", text, ", and may be another version"));
    }
    (change == posted.end() || !change->newest ? replaced
     : IsWaiting(*change)                      ? waiting
                                               : applied)
        .push_back(text);
  }
  if (!waiting.empty() && !log.running) throw log::ReadError("the process ended first");

  std::vector<std::string> parts;
  if (!applied.empty()) parts.push_back(Cat(Join(applied, " "), " in force"));
  if (!waiting.empty()) {
    parts.push_back(Cat(Join(waiting, " "), " from its next GPU call; ", WhyWaiting(log)));
  }
  if (!replaced.empty()) parts.push_back(Cat(Join(replaced, " "), " replaced by a later set"));
  const pid_t pid = recipient.target.pid;
  std::cout << render::ProcessText(log)
            << (pid != 0 && pid != log.header.pid ? Cat(" (", pid, " here)") : "") << ": "
            << Join(parts, "; ") << '\n';
  for (const std::string& caveat : Caveats(log, assignments)) std::cout << "  " << caveat << '\n';
  if (const log::Waits waits = log::ReadWaits(log);
      !waiting.empty() && ValueOf("GPUGUARD_HANG", assignments) != nullptr &&
      waits.summary.limit_ns == 0 && !waits.open.empty()) {
    std::cout << "  No watchdog can start before then. To see the wait now: gpuguard report "
              << Printable(ShellQuote(log.path)) << '\n';
  }
}

// Returns false if any target could not be changed.
bool Change(const std::vector<Target>& targets, const Assignments& assignments) {
  const auto succeeds = [](const Target& target, const auto& work) {
    try {
      work();
      return true;
    } catch (const log::ReadError& error) {
      std::cerr << "gpuguard: " << Printable(Cat(target.name, ": ", error.what())) << '\n';
      return false;
    }
  };
  std::list<Recipient> recipients;
  for (const Target& target : targets) {
    succeeds(target, [&] {
      if (!target.problem.empty()) throw log::ReadError(target.problem);
      recipients.emplace_back(target);
    });
  }
  // Drops the recipients for which it fails.
  const auto for_each = [&](const auto& step) {
    recipients.remove_if([&](Recipient& one) { return !succeeds(one.target, [&] { step(one); }); });
  };
  for_each([&](Recipient& one) { CheckTraceFile(one.target, assignments); });

  // All are locked first, in one order, so that two commands leave a job's ranks alike.
  recipients.sort([](auto& a, auto& b) { return a.live.identity() < b.live.identity(); });
  for_each([](Recipient& one) { one.live.Lock(); });
  for_each([&](Recipient& one) { one.live.Post(assignments); });
  for_each([](Recipient& one) { one.live.Unlock(); });

  const Deadline deadline(kAnswerTimeoutNs);
  for (const Recipient& one : recipients) {
    while (std::ranges::any_of(one.live.Posted(), IsWaiting) && deadline.Pause()) {
    }
  }
  recipients.sort([](const auto& a, const auto& b) { return a.target.pid < b.target.pid; });
  for_each([&](Recipient& one) { PrintOutcome(one, assignments); });
  return recipients.size() == targets.size();
}

}  // namespace

int Set(const SetOptions& options) {
  std::vector<std::string> words = options.words;
  std::string who;
  if (!options.job) {
    if (words.empty() || (Contains(words[0], "=") && !words[0].ends_with(log::kExtension))) {
      throw std::invalid_argument("set needs a pid first, or --job: gpuguard set PID sync=1");
    }
    who = words[0];
    words.erase(words.begin());
  }
  const Assignments assignments = ParseAssignments(words);
  const Targets targets = options.job ? TargetsOfJob(*options.job) : TargetsOf(who);
  const int status = Change(targets.found, assignments) ? kAllWell : kCouldNotRun;
  if (!targets.not_started.empty()) {
    std::vector<std::string> pids;
    for (const pid_t pid : targets.not_started) pids.push_back(Cat(pid));
    std::cout << "Not changed, having made no GPU call yet: "
              << (pids.size() > 1 ? "pids " : "pid ") << Join(pids, ", ") << '\n';
  }
  return status;
}

}  // namespace gpuguard::cli

#include "analysis/diagnose/hangs.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "analysis/diagnose/diagnose.h"
#include "base/text.h"

namespace gpuguard::diagnose {
namespace {

// A busy thread is nearly always inside some call.
constexpr uint64_t kPassingCallNs = 50'000'000;

uint64_t Between(uint64_t from, uint64_t to) { return to - std::min(from, to); }

bool IsOpen(const log::Event& event) { return (event.flags & log::kReturned) == 0; }

// What makes a kernel likely to fault says little about which one is stuck. Work that a thread is
// known to wait for comes first, work that is itself held up comes last, and otherwise the oldest.
void OrderByWaits(std::vector<Suspect>& suspects, const std::vector<Waiter>& waiters) {
  // An open call other than a launch is already listed as a waiter.
  std::erase_if(suspects, [](const Suspect& suspect) {
    return IsOpen(suspect.calls.shown) && !IsLaunch(suspect.calls.shown.op);
  });
  const auto waiter_for = [&](const log::Event& work) {
    return std::ranges::find_if(waiters, [&](const Waiter& waiter) {
      return waiter.call.stream != 0 && waiter.call.stream == work.stream;
    });
  };
  std::ranges::stable_sort(suspects, {}, [&](const Suspect& suspect) {
    const log::Event& work = suspect.calls.shown;
    return std::tuple(IsOpen(work), waiter_for(work) == waiters.end(), !IsLaunch(work.op),
                      suspect.calls.first_launch, work.sequence, suspect.calls.node);
  });
  std::set<uint32_t> streams_seen;
  for (Suspect& suspect : suspects) {
    const log::Event& work = suspect.calls.shown;
    const bool oldest = streams_seen.insert(work.stream).second;
    suspect.weight = 0;
    if (IsOpen(work)) {
      suspect.evidence = {"its call has not returned, so it may not have begun"};
      continue;
    }
    suspect.evidence = {oldest && IsLaunch(work.op) ? "the oldest unfinished kernel on its stream"
                                                    : "not proved finished"};
    if (const auto waiter = waiter_for(work); waiter != waiters.end()) {
      suspect.evidence.push_back(Cat("thread ", waiter->call.thread, " is waiting on its stream"));
    }
  }
}

}  // namespace

std::vector<Waiter> WaitersOf(const log::Snapshot& log, const log::Waits& waits) {
  const uint64_t limit_ns = waits.summary.limit_ns;
  // A process that is killed leaves no time of death, only its last sign of life.
  const uint64_t now =
      log.running ? log.read_ns : std::max(log.header.last_ns, waits.summary.checked_ns);
  std::vector<Waiter> waiters;
  for (const log::Wait& wait : waits.open) {
    if (!wait.GoesOnAt(now, limit_ns)) continue;
    const uint64_t waited_ns = limit_ns != 0
                                   ? wait.Watched()
                                   : Between(wait.since_ns, wait.polling() ? wait.polled_ns : now);
    waiters.push_back({wait.call, wait.id, wait.since_ns, waited_ns, wait.polls});
  }
  std::ranges::stable_sort(waiters, std::greater{}, &Waiter::waited_ns);
  return waiters;
}

std::optional<HangFinding> DiagnoseHang(const log::Snapshot& log) {
  const log::Waits waits = log::ReadWaits(log);
  const bool watched = waits.summary.limit_ns != 0;
  // Without GPUGUARD_HANG, a process that has exited or is suspended is not called hung.
  if (log.header.stopped != 0 || (!watched && (log.suspended || log.header.exited != 0))) {
    return std::nullopt;
  }
  HangFinding hang;
  hang.limit_ns = watched ? waits.summary.limit_ns : log::kDefaultHangNs;
  hang.watched = watched;
  hang.waiters = WaitersOf(log, waits);
  if (hang.waiters.empty() || hang.waiters[0].waited_ns < hang.limit_ns) return std::nullopt;
  std::erase_if(hang.waiters, [&](const Waiter& waiter) {
    // Without a clock, the last call of a dead process may have blocked for any length of time.
    const bool timed = watched || log.running || waiter.polls != 0;
    return timed && waiter.waited_ns < std::min(kPassingCallNs, hang.limit_ns / 4);
  });

  UnfinishedFinding work = DiagnoseInFlight(log);
  hang.suspects = std::move(work.suspects);
  hang.caveats = std::move(work.caveats);
  OrderByWaits(hang.suspects, hang.waiters);
  if (log.header.sections[log::kHangs].dropped != 0) {
    hang.caveats.emplace_back(
        "More threads may be waiting; a larger GPUGUARD_LOG_SIZE shows more.");
  }
  return hang;
}

std::vector<std::string> WaitNotices(const log::Snapshot& log) {
  const log::Waits waits = log::ReadWaits(log);
  const log::WaitSummary& summary = waits.summary;
  std::vector<std::string> notices;
  if (log.suspended) notices.emplace_back("the process is suspended, by a signal or a debugger");
  const std::vector<Waiter> waiters = WaitersOf(log, waits);
  if (log.running && !waiters.empty() && waiters[0].waited_ns >= log::kDefaultHangNs &&
      waiters[0].waited_ns < summary.limit_ns) {
    const Waiter& longest = waiters[0];
    notices.push_back(Cat(
        "thread ", longest.call.thread, " has been ", longest.polls != 0 ? "polling " : "inside ",
        log.heap.Text(longest.call.api), " for ", HumanDuration(longest.waited_ns),
        "; GPUGUARD_HANG allows ", HumanDuration(summary.limit_ns)));
  }
  if (summary.outlasted != 0) {
    notices.push_back(
        Cat(Count(summary.outlasted, "wait"), " outlasted GPUGUARD_HANG, but ended after all"));
  }
  if (summary.folded != 0) {
    notices.push_back(Cat("polling loops made ", Count(summary.folded, "more call"),
                          ", which repeated earlier ones and are not among the events"));
  }
  return notices;
}

}  // namespace gpuguard::diagnose

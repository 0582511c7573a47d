#include "preload/verdict/fault.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "analysis/coredump/dump.h"
#include "analysis/diagnose/diagnose.h"
#include "analysis/render/alarm_text.h"
#include "base/clock.h"
#include "base/large_stack.h"
#include "log/freeze.h"
#include "log/shared_memory.h"
#include "preload/record/blind_spots.h"
#include "preload/record/bypasses.h"
#include "preload/record/host_thread.h"
#include "preload/record/recorder.h"
#include "preload/verdict/evidence.h"
#include "preload/verdict/exit_on.h"
#include "preload/verdict/listeners.h"
#include "preload/verdict/print.h"

namespace gpuguard::preload {
namespace {

constexpr uint64_t kVerdictPatienceNs = 10'000'000'000;
constexpr uint64_t kAbortPatienceNs = 2'000'000'000;

uint32_t BlindSpotsOf(Vendor vendor) {
  return UnseenWork() | (MayMissLaunches(vendor) ? log::kBypassedHooks : 0U);
}

// In one step: sync mode lets other threads launch freely as soon as they see `faulted`.
bool FreezeIfFirst(Session& session, const log::Event& reporter, const log::Alarm& alarm) {
  if (session.faulted) return false;
  const log::Image image(session.file.memory().size());
  {
    const Pause pause(session);
    if (session.faulted.exchange(true)) return false;
    log::Fault& fault = session.writer.header().fault;
    std::atomic_ref(fault.blind) |= BlindSpotsOf(reporter.vendor);
    fault.reporter = reporter;
    fault.alarm = alarm;
    session.MoveMarkersToLog();
    log::Freeze(session.writer, log::Parts::kAll, image);
  }
  RunOnLargeStack(
      [&] { StoreEvidence(session.writer, session.ReadFrozen(log::Parts::kAll, image)); });
  return true;
}

// By the vendors' documents, a fault can come back from any later call of the process. So an error
// is new only if its GPU has taken on work since it, or else any GPU, last gave one; or if it is a
// GPU's first, and of another kind than all before.
bool IsNew(Session& session, const log::Event& reporter) {
  const log::Header& header = session.writer.header();
  uint64_t since_ns = header.fault.reporter.end_ns;
  bool same_gpu = false;
  bool same_error = false;
  const auto compare = [&](const log::Event& earlier) {
    if (earlier.sequence == 0 || earlier.vendor != reporter.vendor) return;
    same_error = same_error || earlier.status == reporter.status;
    if (earlier.device != reporter.device) return;
    same_gpu = true;
    since_ns = earlier.end_ns;
  };
  compare(header.fault.reporter);
  std::ranges::for_each(header.later_faults, compare);
  return session.order.IsBusySince(reporter.vendor, reporter.device,
                                   same_gpu || same_error ? since_ns : 0);
}

// Gives its place among the later faults, or nothing if it is an echo.
std::optional<size_t> KeepIfNew(Session& session, const log::Event& reporter) {
  const std::lock_guard lock(session.mutex);
  log::Header& header = session.writer.header();
  auto* const unused = std::ranges::find(header.later_faults, 0, &log::Event::sequence);
  // ROCm goes on accepting work after an alarm, and loses every GPU at once.
  if (unused == header.later_faults.end() || session.alarm.load() || !IsNew(session, reporter)) {
    ++header.fault.echoes;
    return std::nullopt;
  }
  log::Event hidden = reporter;
  hidden.sequence = 0;
  *unused = hidden;
  log::Publish(unused->sequence, reporter.sequence);
  return unused - header.later_faults.begin();
}

void AwaitVerdict(Session& session) {
  if (IsListenerThread()) return;
  const bool ending = session.settings.exit_on.fault;
  void* python_state = ending ? GiveGilToListeners() : nullptr;
  for (const Deadline deadline(ending ? UINT64_MAX : kVerdictPatienceNs);
       !session.verdict_printed && IsEnabled() && deadline.Pause();) {
    if (HoldsUpListeners()) return;
  }
  session.verdict_printed = true;
  TakeBackGil(python_state);
}

// The thread will not return to its caller.
void GiveListenersLastWord(Session& session) {
  GiveGilToListeners();
  AwaitListeners(session);
}

}  // namespace

void OnFault(Session& session, ThreadState& thread, const log::Event& reporter,
             const log::Alarm& alarm) {
  if (!session.faulted) {
    CheckForBypasses();
    if (reporter.vendor == Vendor::kCuda) LookForUnseenCudaWork();
  }
  if (!FreezeIfFirst(session, reporter, alarm)) {
    const std::optional<size_t> later = KeepIfNew(session, reporter);
    // This thread is likely to end the process as soon as it has the error.
    AwaitVerdict(session);
    if (!later) return;
    PrintVerdict(
        session, thread,
        [&](const log::Snapshot& log) {
          return diagnose::DiagnoseLaterFault(log, log.header.later_faults.at(*later));
        },
        log::Parts::kAll);
    return;
  }
  const bool ending = session.settings.exit_on.fault;
  const LastResort last_resort(ending);
  PrintVerdict(
      session, thread,
      [](const log::Snapshot& log) {
        return diagnose::DiagnoseFault(log).value_or(diagnose::FaultFinding());
      },
      log::Parts::kAll);
  if (ending) GiveListenersLastWord(session);
  if (ending) EndProcess(session, Ending::kFault, Pause(session));
  session.verdict_printed = true;
}

void OnAlarm(Session& session, ThreadState& thread, const log::Alarm& alarm, int status,
             int device) {
  session.alarm = alarm.action;
  const uint64_t now = Now(CLOCK_REALTIME);
  log::Event event = {.start_ns = now,
                      .end_ns = now,
                      .launch = session.synced_launch,
                      .address = alarm.address,
                      .site = {},
                      .api = session.writer.heap().AddText("ROCm"),
                      .thread = thread.id,
                      .status = status,
                      .device = static_cast<int16_t>(device),
                      .flags = log::kReturned,
                      .op = Op::kAlarm,
                      .vendor = Vendor::kHip};
  RecordOwnEvent(session, thread, event);
  OnFault(session, thread, event, alarm);
}

// Nothing is frozen: the log stays as the abort leaves it, and any reader joins it with the dump.
bool IsOwnDump(const std::string& path) {
  std::optional<log::Dump> dump;
  RunOnLargeStack([&] { dump = coredump::ReadDumpFile(path); });
  return dump && std::ranges::any_of(dump->threads, [](uint32_t id) {
           return syscall(SYS_tgkill, getpid(), id, 0) == 0;
         });
}

void OnAbortAfterDump(Session& session, ThreadState& thread, const std::string& dump) {
  const bool ending = session.settings.exit_on.fault;
  const LastResort last_resort(true);
  // A thread that gets the error or exits from now on waits for this one.
  session.alarm = ending ? log::FaultAction::kExit : log::FaultAction::kAbort;
  if (session.faulted.exchange(true)) return AwaitVerdict(session);
  CheckForBypasses();
  LookForUnseenCudaWork();
  {
    const Pause pause(session);
    std::atomic_ref(session.writer.header().fault.blind) |= BlindSpotsOf(Vendor::kCuda);
    session.MoveMarkersToLog();
  }
  const auto diagnose = [&](log::Snapshot log) {
    log.dump = coredump::ArmedDumpAt(dump);
    return diagnose::DiagnoseFault(log).value_or(diagnose::FaultFinding());
  };
  PrintVerdict(session, thread, diagnose, log::Parts::kAll);
  GiveListenersLastWord(session);
  if (ending) EndProcess(session, Ending::kFault, Pause(session));
  session.verdict_printed = true;
}

void WarnThatRocmAborts(Session& session, log::FaultAction action) {
  session.Notice(Cat("GPUGUARD_HIP_FAULT=error will have no effect. On a fault, ",
                     render::FaultActionText(action)));
}

void AwaitAlarm(Session& session) {
  const std::optional<log::FaultAction> action = session.alarm;
  if (!action) return;
  AwaitVerdict(session);
  // The program's own handler for that abort may be the one that exits.
  const ThreadState* thread = Locals().state;
  const bool aborted =
      thread != nullptr && thread->id == session.writer.header().fault.reporter.thread;
  if (aborted || !log::Aborts(*action)) return;
  for (const Deadline deadline(kAbortPatienceNs); deadline.Pause();) {
  }
}

}  // namespace gpuguard::preload

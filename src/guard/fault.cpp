#include "guard/fault.h"

#include "diagnose/diagnose.h"
#include "guard/bypasses.h"
#include "guard/engine.h"
#include "guard/evidence.h"
#include "guard/exit_on.h"
#include "guard/process.h"
#include "support/clock.h"

namespace gpuguard::guard {
namespace {

constexpr uint64_t kVerdictPatienceNs = 10'000'000'000;
constexpr uint64_t kAbortPatienceNs = 2'000'000'000;

// In one step: sync mode lets other threads launch freely as soon as they see `faulted`.
bool FreezeIfFirst(Session& session, const log::Event& messenger, const log::Alarm& alarm) {
  const std::lock_guard lock(session.mutex);
  if (session.faulted.exchange(true)) {
    ++session.writer.header().fault.echoes;
    return false;
  }
  session.writer.header().fault.alarm = alarm;
  session.MoveMarkersToLog();
  FreezeEvidence(session.writer, messenger, MayMissLaunches(messenger.vendor));
  return true;
}

void AwaitVerdict(Session& session) {
  for (const Deadline deadline(session.settings.exit_on.fault ? UINT64_MAX : kVerdictPatienceNs);
       !session.verdict_printed && IsEnabled() && deadline.Pause();) {
  }
  session.verdict_printed = true;
}

}  // namespace

void OnFault(Session& session, ThreadState& thread, const log::Event& messenger,
             const log::Alarm& alarm) {
  if (!session.faulted) CheckForBypasses();
  if (!FreezeIfFirst(session, messenger, alarm)) {
    // This thread is likely to end the process as soon as it has the error.
    AwaitVerdict(session);
    return;
  }
  const bool ending = session.settings.exit_on.fault;
  const LastResort last_resort(ending);
  session.CopyLogToFolder(false);
  session.PrintVerdict(thread, [](const log::Snapshot& log) {
    return diagnose::DiagnoseFault(log).value_or(diagnose::FaultFinding());
  });
  if (ending) EndProcess(session, Ending::kFault, std::unique_lock(session.mutex));
  session.verdict_printed = true;
}

void OnAlarm(const log::Alarm& alarm, int status, int device) noexcept {
  Engine* engine = RunningEngine();
  if (engine == nullptr || !IsEnabled()) return;
  Shielded([&] {
    Session& session = engine->session;
    session.alarm = alarm.sequel;
    ThreadState& thread = ThisThread(*engine);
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
                        .op = log::Op::kAlarm,
                        .vendor = log::Vendor::kHip};
    {
      const std::lock_guard lock(session.mutex);
      session.writer.Append(event);
    }
    OnFault(session, thread, event, alarm);
  });
}

void AwaitAlarm(Session& session) {
  const std::optional<log::Sequel> sequel = session.alarm;
  if (!sequel) return;
  AwaitVerdict(session);
  // The program's own handler for that abort may be the one that exits.
  const ThreadState* thread = Locals().state;
  const bool aborted =
      thread != nullptr && thread->id == session.writer.header().fault.messenger.thread;
  if (aborted || !log::Aborts(*sequel)) return;
  for (const Deadline deadline(kAbortPatienceNs); deadline.Pause();) {
  }
}

}  // namespace gpuguard::guard

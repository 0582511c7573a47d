#include "guard/fault.h"

#include "diagnose/diagnose.h"
#include "guard/bypasses.h"
#include "guard/engine.h"
#include "guard/evidence.h"
#include "support/clock.h"

namespace gpuguard::guard {
namespace {

constexpr uint64_t kVerdictPatienceNs = 10'000'000'000;

// In one step: sync mode lets other threads launch freely as soon as they see `faulted`.
bool FreezeIfFirst(Session& session, const log::Event& messenger) {
  const std::lock_guard lock(session.mutex);
  if (session.faulted.exchange(true)) {
    ++session.writer.header().fault.echoes;
    return false;
  }
  session.MoveMarkersToLog();
  FreezeEvidence(session.writer, messenger, MayMissLaunches(messenger.vendor));
  return true;
}

}  // namespace

void OnFault(Session& session, ThreadState& thread, const log::Event& messenger) {
  if (!session.faulted) CheckForBypasses();
  if (!FreezeIfFirst(session, messenger)) {
    // This thread is likely to end the process as soon as it has the error.
    for (const Deadline deadline(kVerdictPatienceNs);
         !session.verdict_printed && IsEnabled() && deadline.Pause();) {
    }
    session.verdict_printed = true;
    return;
  }
  session.CopyLogToFolder(false);
  session.PrintVerdict(thread, [](const log::Snapshot& log) {
    return diagnose::DiagnoseFault(log).value_or(diagnose::FaultFinding());
  });
  session.verdict_printed = true;
}

}  // namespace gpuguard::guard

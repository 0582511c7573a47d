#include "analysis/diagnose/summary.h"

#include "analysis/diagnose/ranking.h"
#include "base/status.h"

namespace gpuguard::diagnose {
namespace {

std::string ErrorOf(const log::Event& call) { return ErrorName(call.vendor, call.status); }

log::Event SubjectOf(const std::vector<Suspect>& suspects, log::Event call) {
  if (const Suspect* one = SingledOut(suspects)) return one->calls.shown;
  // The call may be a launch, whose kernel would pass for the suspect.
  call.kernel = log::kNone;
  return call;
}

std::string_view KindOf(log::MisuseKind kind) {
  using enum log::MisuseKind;
  if (kind == kStaleError) return "stale-error";
  if (kind == kFailedLaunch) return "failed-launch";
  return kind == kSpoiledCapture ? "spoiled-capture" : "fork-after-init";
}

Summary Of(const FaultFinding& fault) {
  const bool has_kernel = fault.kernel_proof != Proof::kNone;
  return {"fault", ErrorOf(fault.reporter), fault.proof != Proof::kNone,
          has_kernel ? fault.suspects[0].calls.shown : SubjectOf(fault.suspects, fault.reporter)};
}

Summary Of(const OomFinding& finding) {
  return {"oom", ErrorOf(finding.oom.call), true, finding.oom.call};
}

Summary Of(const HangFinding& hang) {
  return {"hang", "", false, SubjectOf(hang.suspects, hang.waiters.at(0).call)};
}

Summary Of(const CheckFinding& finding) {
  const log::Violation& violation = finding.violation;
  if (log::IsRace(violation)) {
    return {"race", "", violation.certain != 0, finding.suspects.at(0).calls.shown};
  }
  const log::Event subject = SubjectOf(finding.suspects, violation.call);
  return violation.kind == log::ViolationKind::kOverrun
             ? Summary{"overrun", "", violation.certain != 0, subject}
             : Summary{"bad-argument", ErrorOf(violation.call), true, subject};
}

Summary Of(const UnfinishedFinding& finding) {
  const log::Event open = finding.open_calls.empty() ? log::Event() : finding.open_calls[0];
  return {"unfinished", "", false, SubjectOf(finding.suspects, open)};
}

Summary Of(const LeakFinding& leak) {
  return {"leak", "", false, {.site = leak.account.site, .flags = leak.account.flags}};
}

Summary Of(const MisuseFinding& finding) {
  const log::Misuse& misuse = finding.misuse;
  return {KindOf(misuse.kind), ErrorOf(finding.headline()), misuse.certain != 0,
          misuse.cause.api != log::kNone ? misuse.cause : misuse.reader};
}

}  // namespace

Summary Summarise(const Finding& finding) {
  return std::visit([](const auto& which) { return Of(which); }, finding);
}

}  // namespace gpuguard::diagnose

#include "analysis/diagnose/gist.h"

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

Gist Of(const FaultFinding& fault) {
  return {"fault", ErrorOf(fault.reporter), fault.proof != Proof::kNone,
          SubjectOf(fault.suspects, fault.reporter)};
}

Gist Of(const OomFinding& finding) {
  return {"oom", ErrorOf(finding.oom.call), true, finding.oom.call};
}

Gist Of(const HangFinding& hang) {
  return {"hang", "", false, SubjectOf(hang.suspects, hang.waiters.at(0).call)};
}

Gist Of(const CheckFinding& finding) {
  const log::Violation& violation = finding.violation;
  const log::Event subject = SubjectOf(finding.suspects, violation.call);
  return violation.kind == log::ViolationKind::kOverrun
             ? Gist{"overrun", "", violation.certain != 0, subject}
             : Gist{"bad-argument", ErrorOf(violation.call), true, subject};
}

Gist Of(const UnfinishedFinding& finding) {
  const log::Event open = finding.open_calls.empty() ? log::Event() : finding.open_calls[0];
  return {"unfinished", "", false, SubjectOf(finding.suspects, open)};
}

Gist Of(const LeakFinding& leak) {
  return {"leak", "", false, {.site = leak.account.site, .flags = leak.account.flags}};
}

Gist Of(const MisuseFinding& finding) {
  const log::Misuse& misuse = finding.misuse;
  return {KindOf(misuse.kind), ErrorOf(finding.headline()), misuse.certain != 0,
          misuse.cause.api != log::kNone ? misuse.cause : misuse.reader};
}

}  // namespace

Gist GistOf(const Finding& finding) {
  return std::visit([](const auto& which) { return Of(which); }, finding);
}

}  // namespace gpuguard::diagnose

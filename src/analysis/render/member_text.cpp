#include "analysis/diagnose/fingerprint.h"
#include "analysis/render/event_text.h"
#include "analysis/render/job_text.h"
#include "analysis/render/layer_text.h"
#include "base/status.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

constexpr size_t kNameWidth = 60;

std::string At(const log::Event& event, SiteNamer& namer) {
  return Cat(WorkName(event, namer, kNameWidth), " at ", PlaceInModel(event, namer));
}

std::string InBrief(const diagnose::FaultFinding& fault, SiteNamer& namer) {
  const log::Event& reporter = fault.reporter;
  if (fault.proof != diagnose::Proof::kNone) {
    return Cat(ErrorInBrief(reporter), " in ", At(fault.suspects.at(0).calls.shown, namer));
  }
  if (fault.kernel_proof != diagnose::Proof::kNone) {
    return Cat(ErrorInBrief(reporter), " in ",
               WorkName(fault.suspects.at(0).calls.shown, namer, kNameWidth));
  }
  if (reporter.op == Op::kAlarm) return ErrorInBrief(reporter);
  return Cat(ErrorInBrief(reporter), ", reported by ", At(reporter, namer));
}

std::string InBrief(const diagnose::OomFinding& finding, SiteNamer& namer) {
  return Cat("out of memory in ", At(finding.oom.call, namer));
}

std::string InBrief(const diagnose::MisuseFinding& finding, SiteNamer& namer) {
  return Cat(ErrorInBrief(finding.headline()), " from ", At(finding.headline(), namer));
}

std::string InBrief(const diagnose::CheckFinding& finding, SiteNamer& namer) {
  if (log::IsRace(finding.violation)) return Cat("race at ", At(finding.violation.call, namer));
  const bool overrun = finding.violation.kind == log::ViolationKind::kOverrun;
  return Cat(overrun ? "write past a block, found by " : "bad argument to ",
             At(finding.violation.call, namer));
}

std::string InBrief(const diagnose::LeakFinding& leak, SiteNamer& namer) {
  return Cat("possible leak at ", namer.Place(leak.account.site, 0));
}

std::string DescribeWait(const diagnose::Finding& finding, SiteNamer& namer) {
  const log::Event* call = diagnose::WaitingCall(finding);
  const log::Event* collective = diagnose::OpenCollective(finding, namer.heap());
  if (call == nullptr) {
    return collective != nullptr ? Cat(At(*collective, namer), " unfinished") : "work in flight";
  }
  return Cat("waited in ", At(*call, namer),
             collective != nullptr ? ", behind " + WorkName(*collective, namer, kNameWidth) : "");
}

std::string Ending(const log::Identity& identity) {
  switch (identity.state) {
    case log::State::kRunning:
      return "still running";
    case log::State::kVanished:
      return "killed or crashed";
    case log::State::kUnknown:
      return "the rest of the log is on its host";
    case log::State::kExited:
      break;
  }
  if (identity.replaced) return "became another program by exec";
  return identity.exit_status ? Cat("exited with status ", *identity.exit_status) : "exited";
}

}  // namespace

std::string ErrorInBrief(const log::Event& event) {
  const Error* error = FindError(event.vendor, event.status);
  return error != nullptr ? std::string(error->description) : ErrorName(event.vendor, event.status);
}

std::string FindingInBrief(const diagnose::Finding& finding, SiteNamer& namer) {
  return std::visit(
      [&](const auto& which) {
        if constexpr (requires { InBrief(which, namer); }) {
          return InBrief(which, namer);
        } else {
          return DescribeWait(finding, namer);
        }
      },
      finding);
}

diagnose::Member Describe(const log::Snapshot& log, std::span<const diagnose::Finding> findings,
                          SiteNamer& namer) {
  diagnose::Member member = diagnose::MemberOf(log, findings);
  std::vector<std::string> parts;
  if (member.failure) {
    parts.push_back(Cat(FindingInBrief(findings[*member.failure], namer),
                        member.role == diagnose::Role::kFailed ? "" : ", but worked on"));
  }
  if (member.wait) parts.push_back(FindingInBrief(findings[*member.wait], namer));
  parts.push_back(Ending(member.identity));
  if (!log.damage.empty()) parts.emplace_back("its log is damaged");
  member.description = Join(parts, "; ");
  if (member.failure && std::holds_alternative<diagnose::FaultFinding>(findings[*member.failure])) {
    parts[0] = diagnose::Fingerprint(findings[*member.failure], log);
    member.alias = Join(parts, "; ");
  }
  return member;
}

}  // namespace gpuguard::render

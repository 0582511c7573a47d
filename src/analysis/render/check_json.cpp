#include "analysis/render/argument_text.h"
#include "analysis/render/check_text.h"
#include "analysis/render/event_text.h"
#include "analysis/render/json.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

Json BadArgumentJson(const diagnose::CheckFinding& finding, SiteNamer& namer) {
  const log::Violation& violation = finding.violation;
  const log::Event& call = violation.call;
  const log::Hint& hint = violation.hint;
  const Json argument = log::HasKernel(violation)
                            ? Json(hint.argument + 1)
                            : Json(hint.argument == log::kSource ? "source" : "destination");
  Json suspects = SuspectsJson(finding.suspects, namer);
  suspects[0]["evidence"].push_back(ProblemText(violation, namer));
  return {{"device", IndexOrNull(call.device)},
          {"suspects", suspects},
          {"count", violation.count},
          {"thrown", violation.thrown != 0},
          {"argument", argument},
          {"value", Hex(hint.value)},
          {"problem", violation.excess != 0 ? "overrun" : NameOf(hint.kind)},
          {"excess_bytes", violation.excess},
          {"block", BlockJson(hint.where, namer)},
          {"failed_allocation",
           violation.failure.sequence != 0 ? EventJson(violation.failure, namer) : Json()}};
}

Json OverrunJson(const diagnose::CheckFinding& finding, SiteNamer& namer) {
  const log::Violation& overrun = finding.violation;
  constexpr std::string_view kOccasions[] = {"free", "context-end", "exit", "before-launch",
                                             "after-launch"};
  const auto occasion = static_cast<size_t>(overrun.occasion);
  const log::Allocation& block = overrun.hint.where.block;
  return {{"device", IndexOrNull(block.device)},
          {"suspects", SuspectsJson(finding.suspects, namer)},
          {"count", overrun.count},
          {"block", BlockJson(overrun.hint.where, namer)},
          {"first_byte", overrun.hint.value - block.address},
          {"last_byte", block.bytes + overrun.excess - 1},
          {"may_go_further", overrun.truncated != 0},
          {"found", occasion < std::size(kOccasions) ? Json(kOccasions[occasion]) : Json()},
          {"found_at",
           overrun.occasion == log::Occasion::kExit
               ? Json()
               : SiteJson(overrun.call.site, overrun.call.flags, overrun.call.kernel, namer)}};
}

}  // namespace

Json ToJson(const diagnose::CheckFinding& finding, const log::Snapshot& /*log*/, SiteNamer& namer) {
  return finding.violation.kind == log::ViolationKind::kOverrun ? OverrunJson(finding, namer)
                                                                : BadArgumentJson(finding, namer);
}

}  // namespace gpuguard::render

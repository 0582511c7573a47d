#include "analysis/render/check_text.h"

#include "analysis/render/argument_text.h"
#include "analysis/render/event_text.h"
#include "analysis/render/finding_writer.h"
#include "analysis/render/race_text.h"
#include "base/status.h"

namespace gpuguard::render {
namespace {

using enum log::HintKind;

std::string FailureText(const log::Event& failure, SiteNamer& namer) {
  return Cat("he allocation at ", namer.Place(failure), " failed (",
             Printable(namer.heap().Text(failure.api)),
             failure.bytes != 0 ? Cat(" of ", HumanBytes(failure.bytes)) : "",
             (failure.flags & log::kInjected) != 0 ? ", injected" : "", ')');
}

std::string_view PointerText(const log::Hint& hint) {
  return hint.kind == kNull ? "a null pointer" : "a pointer that is in no allocation";
}

void WriteBadArgument(FindingWriter& out, const diagnose::CheckFinding& finding) {
  const log::Violation& violation = finding.violation;
  const log::Event& call = violation.call;
  const bool launch = log::HasKernel(violation);
  out.Headline(Style::kFailure, call.device,
               Cat("refused a ", call.op == Op::kGraph ? "kernel node" : KindOf(call.op),
                   " with a bad argument"));
  out.Work(Style::kPlain, launch ? "Kernel: " : "Call: ", finding.suspects[0]);
  out.Detail(ProblemText(violation, out.namer()));
  if (violation.failure.sequence != 0) {
    out.Item("T", FailureText(violation.failure, out.namer()), ", and this ",
             launch ? "kernel" : "call", " got ",
             violation.hint.kind == kNull ? "a null pointer." : "the pointer that it left unset.");
  }
  out.Item("It did not run, and the program got ",
           violation.thrown != 0 ? "gpuguard::OutOfMemory" : ErrorName(call.vendor, call.status),
           ". The context lives.");
  if (call.status == kOutOfMemory) {
    out.Item("Check the allocation's result. GPUGUARD_OOM=return lets such a launch go ahead.");
  }
}

std::string OccasionText(FindingWriter& out, const log::Violation& overrun) {
  const log::Event& call = overrun.call;
  if (overrun.occasion == log::Occasion::kExit) return "at exit";
  const std::string work =
      Cat(WorkName(call, out.namer(), kVerdictNameWidth), " at ", out.Place(call));
  if (overrun.occasion == log::Occasion::kBeforeWork) return "before " + work;
  return (overrun.occasion == log::Occasion::kAfterWork ? "after " : "by ") + work;
}

void WriteOverrun(FindingWriter& out, const diagnose::CheckFinding& finding) {
  const log::Violation& overrun = finding.violation;
  const log::Allocation& block = overrun.hint.where.block;
  const uint64_t first = overrun.hint.value - block.address;
  out.Headline(Style::kFailure, block.device, "write past the end of a block");
  out.Item("Bytes ", first, " to ", block.bytes + overrun.excess - 1,
           overrun.truncated != 0 ? " or further" : "", " of a block of ", block.bytes,
           " bytes were written",
           overrun.count > 1 ? Cat(" (", overrun.count, " such writes)") : "");
  out.Site("allocated at", {.site = block.site, .flags = block.flags});
  if (overrun.certain != 0 && !finding.suspects.empty()) {
    return out.Work(Style::kHeading, "Writer (certain, by sync mode): ", finding.suspects[0]);
  }
  out.Item("Found ", OccasionText(out, overrun), '.');
  if (!finding.suspects.empty()) out.Item("Suspects, the newest first:");
  out.Suspects(finding.suspects);
  if (out.log().heap.Text(out.log().header.sync_setting) != "1") {
    out.NextStep("To name the writer, rerun with GPUGUARD_SYNC=1");
  } else {
    out.Item("The host, another process or work that sync mode skipped may have written it.");
  }
}

}  // namespace

std::string ProblemText(const log::Violation& violation, SiteNamer& namer) {
  const log::Hint& hint = violation.hint;
  if (log::HasKernel(violation)) {
    diagnose::Suspect launch{};
    launch.calls.shown = violation.call;
    launch.arguments.layout = violation.layout;
    return HintText(hint, launch, namer);
  }
  const std::string_view side = hint.argument == log::kSource ? "source " : "destination ";
  if (violation.excess == 0) return Cat(side, Predicate(hint, violation.call, namer));
  const log::Allocation& block = hint.where.block;
  return Cat(side, "runs ", Count(violation.excess, "byte"), " past the end of a block of ",
             HumanBytes(block.bytes), " allocated at ", namer.Place(block.site, block.flags));
}

std::string WarningText(const log::Violation& violation, SiteNamer& namer) {
  const log::Event& call = violation.call;
  return Cat(
      "warning: ", WorkName(call, namer, kVerdictNameWidth), " at ", namer.Place(call), ": ",
      ProblemText(violation, namer),
      violation.failure.sequence != 0 ? Cat(", and t", FailureText(violation.failure, namer)) : "",
      ". It was not refused, since that may be legal");
}

std::string IgnoredFailureText(const diagnose::FaultFinding& fault, SiteNamer& namer) {
  if (!fault.ignored_failure) return {};
  const auto& [failure, pointer] = *fault.ignored_failure;
  if (!pointer) {
    return Cat('T', FailureText(failure, namer),
               " earlier, and was not retried; its pointer may have been used.");
  }
  return Cat('T', FailureText(failure, namer), ", and ",
             WorkName(fault.suspects[0].calls.shown, namer, kVerdictNameWidth), " then got ",
             PointerText(*pointer), " as argument ", pointer->argument + 1, '.');
}

void Write(FindingWriter& out, const diagnose::CheckFinding& finding) {
  if (log::IsRace(finding.violation)) {
    WriteRace(out, finding);
  } else if (finding.violation.kind == log::ViolationKind::kOverrun) {
    WriteOverrun(out, finding);
  } else {
    WriteBadArgument(out, finding);
  }
}

}  // namespace gpuguard::render

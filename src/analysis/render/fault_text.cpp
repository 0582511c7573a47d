#include <algorithm>

#include "analysis/diagnose/ranking.h"
#include "analysis/render/advice.h"
#include "analysis/render/alarm_text.h"
#include "analysis/render/check_text.h"
#include "analysis/render/page.h"
#include "analysis/render/process_ending.h"
#include "analysis/render/settling.h"

namespace gpuguard::render {
namespace {

std::string_view ProofText(diagnose::Proof proof) {
  if (proof == diagnose::Proof::kSync) return "by sync mode";
  return proof == diagnose::Proof::kMarkers ? "by markers" : "nothing else was unfinished";
}

// Ends the heading of a list. It claims only the order that hints give.
std::string OrderText(const std::vector<diagnose::Suspect>& suspects) {
  if (suspects.size() == 1) return ".";
  const size_t hinted = diagnose::CountHinted(suspects);
  if (hinted == 0) return ". No hint favours any, so their order means nothing.";
  if (hinted == 1) return ". A hint points to the first, and to no other.";
  return Cat(". Hints point to ", hinted == suspects.size() ? "all " : "the first ", hinted,
             diagnose::SingledOut(suspects) != nullptr ? ", and most to the first."
                                                       : ", and single out none.");
}

void WriteNextStep(Page& page, const diagnose::FaultFinding& fault) {
  if (fault.proof != diagnose::Proof::kNone || fault.later) return;
  if (const std::string settings = SettlingSettings(fault, page.log(), page.namer());
      !settings.empty()) {
    // A graph's parallel branches stay suspects whatever is set.
    const bool in_graph = std::ranges::any_of(fault.suspects, IsInGraph);
    const bool blind = page.log().header.fault.blind != 0;
    page.ClosingLine(in_graph ? "  To find the node"
                     : blind  ? "  To narrow the suspects down"
                              : "  To name the kernel for certain",
                     ", rerun with ", settings);
  } else if (std::ranges::any_of(fault.suspects, IsInGraph)) {
    page.ClosingLine(
        "  Markers cannot tell these nodes apart; rerun without graphs and with GPUGUARD_SYNC=1");
  } else if (fault.suspects.size() > 1 && fault.doubts.empty()) {
    page.ClosingLine(
        "  Sync mode could not wait for all of these; a longer GPUGUARD_SYNC_TIMEOUT may help.");
  }
}

}  // namespace

void Write(Page& page, const diagnose::FaultFinding& fault) {
  page.Headline(fault.reporter, "");
  if (fault.hardware) {
    const std::string uuid = Printable(GpuUuid(fault.reporter, page.log()));
    page.Line("  This is a hardware error", uuid.empty() ? "" : ", seen by ", uuid,
              ". No kernel is to blame.");
  } else if (fault.proof != diagnose::Proof::kNone) {
    page.Work(Cat("  Faulting kernel (certain, ", ProofText(fault.proof), "): "),
              fault.suspects[0]);
  } else if (fault.suspects.empty()) {
    page.Line(page.log().damage.empty() ? "  No suspect: gpuguard knows of no unfinished work."
                                        : "  No suspect can be read from what is left.");
  } else {
    page.Line("  Suspects: the work that was not proved finished", OrderText(fault.suspects));
    page.Suspects(fault.suspects);
  }
  if (fault.ignored_failure) page.Line("  ", IgnoredFailureText(fault, page.namer()));
  for (const std::string& doubt : fault.doubts) page.Line("  ", doubt);

  const log::Event& reporter = fault.reporter;
  const bool alarmed = reporter.op == Op::kAlarm;
  if (alarmed) {
    WriteAlarm(page, fault);
  } else if (reporter.op != Op::kGuardWait) {
    const bool suspected =
        fault.suspects.empty() || (IsWork(reporter.op) && (reporter.flags & log::kNoSuspect) == 0);
    page.Line("  Reported ", suspected ? "" : "later ", "by ", page.Api(reporter), " at ",
              page.Place(reporter), suspected ? "." : ", which is not the cause.");
  }
  if (fault.echoes != 0 && page.full()) {
    page.Line("  ", Count(fault.echoes, "later error was an echo", "later errors were echoes"),
              " of this one.");
  }
  for (const auto line : AdviceOn(reporter.vendor, reporter.status)) page.Line("  ", line);
  if (fault.hardware) return;
  if (alarmed) page.Line("  ", FaultActionText(fault.alarm.action));
  WriteNextStep(page, fault);
}

void Write(Page& page, const diagnose::UnfinishedFinding& finding) {
  page.Line("gpuguard: ", UnfinishedHeadline(page.log()), ", ", ProcessText(page.log()));
  page.Line("  ", UnfinishedCause(page.log()), " No GPU error had been seen.");
  for (const log::Event& call : finding.open_calls) {
    page.Line("  Thread ", call.thread, " was inside ", page.Api(call));
    page.Site("    called at    ", call);
  }
  if (!finding.suspects.empty()) page.Line("  Not proved finished", OrderText(finding.suspects));
  page.Suspects(finding.suspects);
  for (const std::string& doubt : finding.doubts) page.Line("  ", doubt);
}

}  // namespace gpuguard::render

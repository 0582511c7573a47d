#include <algorithm>

#include "analysis/diagnose/narrowing.h"
#include "analysis/diagnose/ranking.h"
#include "analysis/render/advice.h"
#include "analysis/render/alarm_text.h"
#include "analysis/render/check_text.h"
#include "analysis/render/finding_writer.h"
#include "analysis/render/gpu_text.h"

namespace gpuguard::render {
namespace {

std::string_view ProofText(diagnose::Proof proof) {
  if (proof == diagnose::Proof::kSync) return "by sync mode";
  if (proof == diagnose::Proof::kGpu) return "by the GPU's own report";
  if (proof == diagnose::Proof::kAssert) return "by its assert";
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

void WriteNextStep(FindingWriter& out, const diagnose::FaultFinding& fault) {
  if (fault.proof != diagnose::Proof::kNone || fault.later) return;
  if (!CanRerunSettle(fault, out.log())) return;
  if (const std::string settings = RerunSettings(fault, out.log(), out.namer());
      !settings.empty()) {
    // A graph's parallel branches stay suspects whatever is set.
    const bool in_graph = std::ranges::any_of(fault.suspects, IsInGraph);
    const bool blind = out.log().header.fault.blind != 0;
    const bool has_kernel = fault.kernel_proof != diagnose::Proof::kNone;
    const bool can_dump =
        !in_graph && !blind && !has_kernel && fault.reporter.vendor == Vendor::kCuda;
    out.NextStep(in_graph     ? "To find the node"
                 : blind      ? "To narrow the suspects down"
                 : has_kernel ? "To find the launch"
                              : "To name the kernel for certain",
                 can_dump ? ", keep GPUGUARD_COREDUMP=1 on, or" : ",", " rerun with ", settings);
  } else if (std::ranges::any_of(fault.suspects, IsInGraph)) {
    out.NextStep(
        "Markers cannot tell these nodes apart; rerun without graphs and with GPUGUARD_SYNC=1");
  } else if (fault.suspects.size() > 1 && fault.caveats.empty()) {
    out.NextStep(
        "Sync mode could not wait for all of these; a longer GPUGUARD_SYNC_TIMEOUT may help.");
  }
}

}  // namespace

void Write(FindingWriter& out, const diagnose::FaultFinding& fault) {
  const auto named = diagnose::NamedByAssert(fault, out.log().heap);
  const size_t others = fault.suspects.size() - named.size();
  const bool brief = !named.empty() && others != 0 && !out.full();
  out.ErrorHeadline(fault.reporter, "");
  if (fault.hardware) {
    const std::string uuid = Printable(GpuUuid(fault.reporter, out.log()));
    out.Item("This is a hardware error", uuid.empty() ? "" : ", seen by ", uuid,
             ". No kernel is to blame.");
  } else if (fault.proof != diagnose::Proof::kNone) {
    out.Work(Style::kHeading, Cat("Faulting kernel (certain, ", ProofText(fault.proof), "): "),
             fault.suspects[0]);
  } else if (fault.kernel_proof != diagnose::Proof::kNone) {
    out.Item("The kernel is certain, ", ProofText(fault.kernel_proof),
             ", but its launch is not. These are its suspect launches", OrderText(fault.suspects));
    out.Suspects(fault.suspects);
  } else if (brief) {
    out.Item(
        "The failed assert is in a function of this kernel's name. These are its suspect launches",
        OrderText(named));
    out.Suspects(named);
    out.Item("A device function could have the same name, so the full report keeps ",
             Count(others, "other suspect"), '.');
  } else if (fault.suspects.empty()) {
    out.Item(out.log().damage.empty() ? "No suspect: gpuguard knows of no unfinished work."
                                      : "No suspect can be read from what is left.");
  } else {
    out.Item("Suspects: the work that was not proved finished", OrderText(fault.suspects));
    out.Suspects(fault.suspects);
  }
  WriteGpuEvidence(out, fault.gpu);
  if (fault.reporter.op != Op::kAlarm) WriteAddress(out, fault);
  if (fault.ignored_failure) out.Item(IgnoredFailureText(fault, out.namer()));
  for (const std::string& caveat : fault.caveats) out.Item(caveat);

  const log::Event& reporter = fault.reporter;
  const bool alarmed = reporter.op == Op::kAlarm && reporter.vendor == Vendor::kHip;
  if (alarmed) {
    WriteAlarm(out, fault);
  } else if (reporter.op == Op::kAlarm) {
    out.Item(log::Aborts(fault.alarm.action)
                 ? "The driver aborts the process once its dump is written."
                 : "No call of the process returned this error.");
  } else if (reporter.op != Op::kGuardWait) {
    const bool suspected =
        fault.suspects.empty() || (IsWork(reporter.op) && (reporter.flags & log::kNoSuspect) == 0);
    out.Item("Reported ", suspected ? "" : "later ", "by ", out.Api(reporter), " at ",
             out.Place(reporter), suspected ? "." : ", which is not the cause.");
  }
  if (fault.echoes != 0 && out.full()) {
    out.Item(Count(fault.echoes, "later error was an echo", "later errors were echoes"),
             " of this one.");
  }
  for (const std::string& line : AdviceOn(fault)) out.Item(line);
  if (fault.hardware) return;
  if (alarmed) out.Item(FaultActionText(fault.alarm.action));
  if (!brief) WriteNextStep(out, fault);
}

void Write(FindingWriter& out, const diagnose::UnfinishedFinding& finding) {
  const log::Header& header = out.log().header;
  const log::State state = log::StateOf(out.log());
  if (state == log::State::kUnknown) {
    out.Headline(Style::kFailure, -1, "the job was told to end with GPU work in flight");
    out.Item("This is the last copy of the log after signal ", header.end_signal, '.');
  } else if (state == log::State::kExited) {
    out.Headline(Style::kFailure, -1, "the process exited in the middle of a GPU call");
    out.Item("It called _exit(", header.origin.exit_status, ").");
  } else {
    out.Headline(Style::kWarning, -1, "the process vanished with GPU work in flight");
    out.Item("It was killed or crashed.");
  }
  out.lines.back().text += " No GPU error had been seen.";
  if ((header.fault.blind & log::kDumpArmed) != 0) {
    out.Item(
        "At a fault, the driver was set to write a core dump and abort. If there is one, run "
        "gpuguard report DUMP.");
  }
  for (const log::Event& call : finding.open_calls) {
    out.Item("Thread ", call.thread, " was inside ", out.Api(call));
    out.Site("called at", call);
  }
  if (!finding.suspects.empty()) out.Item("Not proved finished", OrderText(finding.suspects));
  out.Suspects(finding.suspects);
  for (const std::string& caveat : finding.caveats) out.Item(caveat);
}

}  // namespace gpuguard::render

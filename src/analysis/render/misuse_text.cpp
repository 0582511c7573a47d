#include "analysis/render/advice.h"
#include "analysis/render/event_text.h"
#include "analysis/render/finding_writer.h"
#include "base/status.h"

namespace gpuguard::render {
namespace {

std::string Name(FindingWriter& out, const log::Event& event) {
  return Cat(event.op == Op::kLaunch ? "the launch of " : "", out.Name(event));
}

void Call(FindingWriter& out, std::string_view lead, const log::Event& event,
          std::string_view rest) {
  out.Item(lead, Name(out, event), rest);
  out.Site("called at", event);
}

void StaleError(FindingWriter& out, const log::Misuse& misuse) {
  Call(out, "Left by ", misuse.cause, ", which failed earlier and was not cleared");
  Call(out, "Read by ", misuse.reader, "");
  out.Item("It is not from ", Name(out, misuse.context), " at ", out.Place(misuse.context),
           ", which succeeded.");
}

void FailedLaunch(FindingWriter& out, const log::Misuse& misuse) {
  const log::Event& launch = misuse.cause;
  Line& line =
      out.Item("Never ran (", Count(misuse.count, "launch", "launches"), "): ", out.Name(launch));
  if (launch.op == Op::kLaunch)
    line.aside = Cat(misuse.count > 1 ? "at first " : "", ShapeText(launch));
  out.Site("launched at", launch);
  switch (misuse.fate) {
    case log::Fate::kRead:
      Call(out, "The error was read by ", misuse.reader, ", and the program went on");
      break;
    case log::Fate::kOverwritten:
      out.Item("The error was overwritten before anything read it",
               launch.vendor == Vendor::kHip && misuse.reader.status == kSuccess
                   ? "; before ROCm 7, any call does that."
                   : ".");
      out.Field("gone after", Name(out, misuse.reader), " at ", out.Place(misuse.reader));
      break;
    case log::Fate::kReturned:
      out.Item(out.Api(launch), " returned the error, and the program went on.");
      out.Item("If a static runtime made that call, its last error is out of gpuguard's sight.");
      break;
    default:
      out.Item("Nothing read the last error, and the program went on.");
  }
}

void SpoiledCapture(FindingWriter& out, const log::Misuse& misuse) {
  const log::Event& cause = misuse.cause;
  if (cause.api == log::kNone) {
    out.Item("Spoiled by a call that gpuguard does not record.");
  } else {
    Call(out, misuse.certain != 0 ? "Spoiled by " : "Probably spoiled by ", cause,
         Cat(cause.thread != misuse.context.thread ? Cat(" on another thread (", cause.thread, ')')
                                                   : "",
             ", which returned ", ErrorName(cause.vendor, cause.status)));
  }
  out.Site("Capture began", misuse.context, 1);
  if (misuse.reader.api == log::kNone) return;
  out.Item("Reported later by ", Name(out, misuse.reader), " at ", out.Place(misuse.reader),
           ", which is not the cause.");
}

void ForkAfterInit(FindingWriter& out, const log::Misuse& misuse) {
  Call(out,
       Cat("This process was forked after pid ", misuse.initialiser_pid, " had initialised ",
           misuse.cause.vendor == Vendor::kHip ? "HIP" : "CUDA", ", by "),
       misuse.cause, "");
  out.Item("Reported by ", Name(out, misuse.reader), " at ", out.Place(misuse.reader),
           ", which is not the cause.");
}

}  // namespace

void Write(FindingWriter& out, const diagnose::MisuseFinding& finding) {
  const log::Misuse& misuse = finding.misuse;
  switch (misuse.kind) {
    case log::MisuseKind::kStaleError:
      out.ErrorHeadline(finding.headline(), " is a stale error");
      StaleError(out, misuse);
      break;
    case log::MisuseKind::kFailedLaunch:
      out.ErrorHeadline(finding.headline(), " kept work from running");
      FailedLaunch(out, misuse);
      break;
    case log::MisuseKind::kSpoiledCapture:
      out.ErrorHeadline(finding.headline(), "");
      SpoiledCapture(out, misuse);
      break;
    default:
      out.ErrorHeadline(finding.headline(), " after a fork");
      ForkAfterInit(out, misuse);
  }
  if (misuse.count > 1 && misuse.kind != log::MisuseKind::kFailedLaunch) {
    out.Item("It has shown ", misuse.count, " times.");
  }
  for (const std::string_view line : AdviceOn(finding)) out.Item(line);
}

}  // namespace gpuguard::render

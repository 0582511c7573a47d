#include "analysis/render/advice.h"
#include "analysis/render/event_text.h"
#include "analysis/render/page.h"
#include "base/status.h"

namespace gpuguard::render {
namespace {

std::string Name(Page& page, const log::Event& event) {
  if (event.op != Op::kLaunch) return page.Api(event);
  return "the launch of " + WorkName(event, page.namer(), page.full() ? 200 : kVerdictNameWidth);
}

void Call(Page& page, std::string_view lead, const log::Event& event, std::string_view rest) {
  page.Line("  ", lead, Name(page, event), rest);
  page.Site("    called at    ", event);
}

void StaleError(Page& page, const log::Misuse& misuse) {
  Call(page, "Left by ", misuse.cause, ", which failed earlier and was not cleared");
  Call(page, "Read by ", misuse.reader, "");
  page.Line("  It is not from ", Name(page, misuse.context), " at ", page.Place(misuse.context),
            ", which succeeded.");
}

void FailedLaunch(Page& page, const log::Misuse& misuse) {
  const log::Event& launch = misuse.cause;
  page.Line("  Never ran (", Count(misuse.count, "launch", "launches"),
            "): ", WorkName(launch, page.namer(), page.full() ? 200 : kVerdictNameWidth),
            launch.op == Op::kLaunch
                ? Cat(misuse.count > 1 ? "   at first " : "   ", ShapeText(launch))
                : "");
  page.Site("    launched at  ", launch);
  switch (misuse.fate) {
    case log::Fate::kRead:
      Call(page, "The error was read by ", misuse.reader, ", and the program went on");
      break;
    case log::Fate::kOverwritten:
      page.Line("  The error was overwritten before anything read it",
                launch.vendor == Vendor::kHip && misuse.reader.status == kSuccess
                    ? "; before ROCm 7, any call does that."
                    : ".");
      page.Line("    gone after   ", Name(page, misuse.reader), " at ", page.Place(misuse.reader));
      break;
    case log::Fate::kReturned:
      page.Line("  ", page.Api(launch), " returned the error, and the program went on.");
      page.Line("  If a static runtime made that call, its last error is out of gpuguard's sight.");
      break;
    default:
      page.Line("  Nothing read the last error, and the program went on.");
  }
}

void SpoiledCapture(Page& page, const log::Misuse& misuse) {
  const log::Event& cause = misuse.cause;
  if (cause.api == log::kNone) {
    page.Line("  Spoiled by a call that gpuguard does not record.");
  } else {
    Call(page, misuse.certain != 0 ? "Spoiled by " : "Probably spoiled by ", cause,
         Cat(cause.thread != misuse.context.thread ? Cat(" on another thread (", cause.thread, ')')
                                                   : "",
             ", which returned ", ErrorName(cause.vendor, cause.status)));
  }
  page.Site("  Capture began  ", misuse.context);
  if (misuse.reader.api == log::kNone) return;
  page.Line("  Reported later by ", Name(page, misuse.reader), " at ", page.Place(misuse.reader),
            ", which is not the cause.");
}

void ForkAfterInit(Page& page, const log::Misuse& misuse) {
  Call(page,
       Cat("This process was forked after pid ", misuse.initialiser_pid, " had initialised ",
           misuse.cause.vendor == Vendor::kHip ? "HIP" : "CUDA", ", by "),
       misuse.cause, "");
  page.Line("  Reported by ", Name(page, misuse.reader), " at ", page.Place(misuse.reader),
            ", which is not the cause.");
}

}  // namespace

void Write(Page& page, const diagnose::MisuseFinding& finding) {
  const log::Misuse& misuse = finding.misuse;
  switch (misuse.kind) {
    case log::MisuseKind::kStaleError:
      page.Headline(finding.headline(), " is a stale error");
      StaleError(page, misuse);
      break;
    case log::MisuseKind::kFailedLaunch:
      page.Headline(finding.headline(), " kept work from running");
      FailedLaunch(page, misuse);
      break;
    case log::MisuseKind::kSpoiledCapture:
      page.Headline(finding.headline(), "");
      SpoiledCapture(page, misuse);
      break;
    default:
      page.Headline(finding.headline(), " after a fork");
      ForkAfterInit(page, misuse);
  }
  if (misuse.count > 1 && misuse.kind != log::MisuseKind::kFailedLaunch) {
    page.Line("  It has shown ", misuse.count, " times.");
  }
  for (const std::string_view line : AdviceOn(finding)) page.Line("  ", line);
}

}  // namespace gpuguard::render

#include "diagnose/errors.h"
#include "report/advice.h"
#include "report/event_text.h"
#include "report/page.h"

namespace gpuguard::report {
namespace {

std::string Name(Page& page, const log::Event& event) {
  if (event.op != log::Op::kLaunch) return page.Api(event);
  return "the launch of " + WorkName(event, page.namer(), page.full() ? 200 : kVerdictNameWidth);
}

void Call(Page& page, std::string_view lead, const log::Event& event, std::string_view rest) {
  page.Line("  ", lead, Name(page, event), rest);
  page.Site("    called at    ", event);
}

void StaleError(Page& page, const log::Mistake& mistake) {
  Call(page, "Left by ", mistake.cause, ", which failed earlier and was not cleared");
  Call(page, "Read by ", mistake.reader, "");
  page.Line("  It is not from ", Name(page, mistake.context), " at ", page.Place(mistake.context),
            ", which succeeded.");
}

void FailedLaunch(Page& page, const log::Mistake& mistake) {
  const log::Event& launch = mistake.cause;
  page.Line("  Never ran (", Count(mistake.count, "launch", "launches"),
            "): ", WorkName(launch, page.namer(), page.full() ? 200 : kVerdictNameWidth),
            launch.op == log::Op::kLaunch
                ? Cat(mistake.count > 1 ? "   at first " : "   ", ShapeText(launch))
                : "");
  page.Site("    launched at  ", launch);
  switch (mistake.fate) {
    case log::Fate::kRead:
      Call(page, "The error was read by ", mistake.reader, ", and the program went on");
      break;
    case log::Fate::kOverwritten:
      page.Line("  The error was overwritten before anything read it",
                launch.vendor == log::Vendor::kHip && mistake.reader.status == diagnose::kSuccess
                    ? "; before ROCm 7, any call does that."
                    : ".");
      page.Line("    gone after   ", Name(page, mistake.reader), " at ",
                page.Place(mistake.reader));
      break;
    case log::Fate::kReturned:
      page.Line("  ", page.Api(launch), " returned the error, and the program went on.");
      page.Line("  If a static runtime made that call, its last error is out of gpuguard's sight.");
      break;
    default:
      page.Line("  Nothing read the last error, and the program went on.");
  }
}

void SpoiledCapture(Page& page, const log::Mistake& mistake) {
  const log::Event& cause = mistake.cause;
  if (cause.api == log::kNone) {
    page.Line("  Spoiled by a call that gpuguard does not record.");
  } else {
    Call(page, mistake.certain != 0 ? "Spoiled by " : "Probably spoiled by ", cause,
         Cat(cause.thread != mistake.context.thread ? Cat(" on another thread (", cause.thread, ')')
                                                    : "",
             ", which returned ", diagnose::ErrorName(cause.vendor, cause.status)));
  }
  page.Site("  Capture began  ", mistake.context);
  if (mistake.reader.api == log::kNone) return;
  page.Line("  Reported later by ", Name(page, mistake.reader), " at ", page.Place(mistake.reader),
            ", which is not the cause.");
}

void ForkAfterInit(Page& page, const log::Mistake& mistake) {
  Call(page,
       Cat("This process was forked after pid ", mistake.initialiser_pid, " had initialised ",
           mistake.cause.vendor == log::Vendor::kHip ? "HIP" : "CUDA", ", by "),
       mistake.cause, "");
  page.Line("  Reported by ", Name(page, mistake.reader), " at ", page.Place(mistake.reader),
            ", which is not the cause.");
}

}  // namespace

void Write(Page& page, const diagnose::MistakeFinding& finding) {
  const log::Mistake& mistake = finding.mistake;
  switch (mistake.kind) {
    case log::MistakeKind::kStaleError:
      page.Headline(finding.headline(), " is a stale error");
      StaleError(page, mistake);
      break;
    case log::MistakeKind::kFailedLaunch:
      page.Headline(finding.headline(), " kept work from running");
      FailedLaunch(page, mistake);
      break;
    case log::MistakeKind::kSpoiledCapture:
      page.Headline(finding.headline(), "");
      SpoiledCapture(page, mistake);
      break;
    default:
      page.Headline(finding.headline(), " after a fork");
      ForkAfterInit(page, mistake);
  }
  if (mistake.count > 1 && mistake.kind != log::MistakeKind::kFailedLaunch) {
    page.Line("  It has shown ", mistake.count, " times.");
  }
  for (const std::string_view line : AdviceOn(finding)) page.Line("  ", line);
}

}  // namespace gpuguard::report

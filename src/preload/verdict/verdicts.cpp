#include "preload/verdict/verdicts.h"

#include "analysis/diagnose/diagnose.h"
#include "analysis/diagnose/hangs.h"
#include "analysis/diagnose/manifest.h"
#include "analysis/render/advice.h"
#include "analysis/render/one_line.h"
#include "analysis/render/oom_text.h"
#include "analysis/render/text.h"
#include "base/dl_error.h"
#include "base/large_stack.h"
#include "base/text.h"
#include "preload/verdict/error_notes.h"
#include "preload/verdict/listeners.h"
#include "preload/verdict/names.h"
#include "preload/verdict/print.h"
#include "preload/verdict/trace.h"

namespace gpuguard::preload {
namespace {

void PrintFinding(Session& session, const diagnose::Finding& finding, const log::Snapshot& log,
                  render::SiteNamer& namer) {
  if (const auto* fault = std::get_if<diagnose::FaultFinding>(&finding)) {
    // The error's text cannot tell which GPU it is asked about.
    const std::string which =
        fault->later ? Cat("newest fault, on GPU ", fault->reporter.device, ": ") : "";
    AddErrorNote(session, fault->reporter, which + render::BlameText(*fault, namer));
  }
  session.output.Verdict(session.settings.format == OutputFormat::kJson
                             ? render::FindingLine(finding, log, namer)
                             : render::FindingText(finding, log, namer, render::Length::kVerdict));
  diagnose::AddToManifest(session.file, finding);
}

}  // namespace

void PrintVerdict(Session& session, ThreadState& thread,
                  const std::function<diagnose::Finding(const log::Snapshot&)>& diagnose,
                  log::Parts parts) {
  session.CopyLogToFolder(false);
  const bool quiet = session.settings.verbosity == Verbosity::kQuiet;
  if (quiet && !HasListeners()) return;
  gpuguard_finding* for_listeners = nullptr;
  RunOnLargeStack([&] {
    const DlErrorKeeper keeper;
    const log::Snapshot log = session.Freeze(parts);
    render::SiteNamer namer(SymbolizerOf(thread), log);
    const diagnose::Finding finding = diagnose(log);
    if (!quiet) PrintFinding(session, finding, log, namer);
    if (HasListeners()) for_listeners = PublicFinding(finding, log, namer);
  });
  if (for_listeners == nullptr) return;
  TellListeners(session, for_listeners);
  AwaitListeners(session);
}

void AnnounceLog(Session& session) { diagnose::AddToManifest(session.file); }

void PrintOom(Session& session, ThreadState& thread, const log::Oom& oom) {
  PrintVerdict(session, thread,
               [&](const log::Snapshot& log) { return diagnose::DiagnoseOom(log, oom); });
}

void PrintOomInOneLine(Session& session, ThreadState& thread, const log::Oom& oom) {
  const log::HeapView heap = session.writer.heap().view();
  const render::Explanation explanation = render::Explain(oom, heap);
  session.output.Warn(Cat("out of memory: ", heap.Text(oom.call.api), " of ",
                          HumanBytes(oom.call.bytes), " at ", SiteText(session, thread, oom.call),
                          ". ", explanation.what, ' ', explanation.remedy));
}

void PrintCaughtOom(Session& session, ThreadState& thread, const log::Oom& oom) {
  session.CopyLogToFolder(false);
  if (session.settings.verbosity == Verbosity::kQuiet) return;
  RunOnLargeStack([&] {
    const DlErrorKeeper keeper;
    const log::Snapshot log = session.Freeze(log::Parts::kWithoutEvents);
    render::SiteNamer namer(SymbolizerOf(thread), log);
    session.output.Warn(render::CaughtOomText(diagnose::DiagnoseOom(log, oom), log, namer));
  });
}

bool DeservesVerdict(const log::Misuse& misuse, const log::Header& header) {
  return diagnose::IsFinding(misuse, header);
}

void PrintMisuse(Session& session, ThreadState& thread, const log::Misuse& misuse) {
  PrintVerdict(session, thread,
               [&](const log::Snapshot& /*log*/) { return diagnose::MisuseFinding{misuse}; });
}

std::function<void()> FindHang(Session& session) {
  const auto hang = diagnose::DiagnoseHang(session.Freeze(log::Parts::kAll));
  if (!hang) return {};
  return [&session, hang] {
    PrintVerdict(session, *std::make_unique<ThreadState>(),
                 [&](const log::Snapshot& /*log*/) { return *hang; });
  };
}

}  // namespace gpuguard::preload

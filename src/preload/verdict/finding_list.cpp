#include "preload/verdict/finding_list.h"

#include <memory>
#include <utility>

#include "analysis/diagnose/diagnose.h"
#include "analysis/diagnose/summary.h"
#include "analysis/render/one_line.h"
#include "analysis/render/text.h"
#include "base/clock.h"
#include "base/dl_error.h"
#include "base/large_stack.h"
#include "log/waits.h"
#include "preload/verdict/names.h"
#include "preload/verdict/print.h"

namespace gpuguard::preload {
namespace {

// An entry that owns its texts.
struct Entry : gpuguard_finding {
  const char* Keep(std::string value) {
    return value.empty() ? nullptr : (texts[used++] = std::move(value)).c_str();
  }

  std::array<std::string, 7> texts;
  size_t used = 0;
};

std::unique_ptr<Entry> MakeEntry(const diagnose::Finding& finding, const log::Snapshot& log,
                                 render::SiteNamer& namer) {
  const diagnose::Summary summary = diagnose::Summarise(finding);
  const log::Event& subject = summary.subject;
  auto entry = std::make_unique<Entry>();
  entry->kind = entry->Keep(std::string(summary.kind));
  entry->error = entry->Keep(summary.error);
  entry->kernel = entry->Keep(namer.KernelName(subject.kernel));
  entry->site = entry->Keep(subject.site != log::Site() ? namer.Place(subject) : "");
  entry->label = entry->Keep(namer.labels().Of(subject).value_or(log::EventLabel()).text);
  entry->text = entry->Keep(render::FindingText(finding, log, namer, render::Length::kFull));
  entry->certain = summary.certain ? 1 : 0;
  entry->json = entry->Keep(render::FindingRecord(finding, log, namer));
  return entry;
}

}  // namespace

gpuguard_finding* PublicFinding(const diagnose::Finding& finding, const log::Snapshot& log,
                                render::SiteNamer& namer) {
  return MakeEntry(finding, log, namer).release();
}

gpuguard_finding* ListFindings(Session& session, ThreadState& thread) {
  std::vector<std::unique_ptr<Entry>> entries;
  RunOnLargeStack([&] {
    const DlErrorKeeper keeper;
    log::Snapshot log = session.Freeze(log::Parts::kWithoutEvents);
    if (session.faulted || !log::ReadWaits(log).open.empty())
      log = session.Freeze(log::Parts::kAll);
    log.running = true;
    log.read_ns = Now(CLOCK_REALTIME);
    const std::vector<diagnose::Finding> findings = diagnose::Diagnose(log);
    if (findings.empty()) return;
    render::SiteNamer namer(SymbolizerOf(thread), log);
    for (const diagnose::Finding& finding : findings) {
      entries.push_back(MakeEntry(finding, log, namer));
    }
  });
  gpuguard_finding* first = nullptr;
  for (; !entries.empty(); entries.pop_back()) {
    entries.back()->next = first;
    first = entries.back().release();
  }
  return first;
}

void FreeFindings(gpuguard_finding* first) noexcept {
  while (first != nullptr) delete static_cast<Entry*>(std::exchange(first, first->next));
}

}  // namespace gpuguard::preload

#include "guard/trace.h"

#include "guard/large_stack.h"
#include "report/event_text.h"
#include "report/live_text.h"
#include "support/dl_error.h"

namespace gpuguard::guard {
namespace {

report::SiteNamer NamerFor(Session& session, ThreadState& thread) {
  return {thread.symbolizer(), log::HeapView(session.writer.heap().Bytes()), 0};
}

}  // namespace

const std::string& SiteText(Session& session, ThreadState& thread, const log::Event& event) {
  std::string& text = thread.traced_sites[uint64_t{event.site.native} << 32 | event.site.python];
  if (text.empty()) {
    RunOnLargeStack([&] {
      const DlErrorKeeper keeper;
      text = NamerFor(session, thread).Place(event);
    });
  }
  return text;
}

void Trace(Session& session, ThreadState& thread) {
  std::unique_lock lock(session.mutex);
  const log::Labels labels = session.labels.Open();
  lock.unlock();
  const std::string site =
      SiteText(session, thread, thread.event) + report::During(thread.event, labels);
  RunOnLargeStack([&] {
    session.output.Trace(report::EventLine(thread.event, NamerFor(session, thread), site));
  });
}

}  // namespace gpuguard::guard

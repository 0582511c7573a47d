#include "preload/verdict/trace.h"

#include "analysis/render/event_text.h"
#include "analysis/render/layer_text.h"
#include "analysis/render/live_text.h"
#include "base/dl_error.h"
#include "base/large_stack.h"
#include "preload/verdict/names.h"

namespace gpuguard::preload {
namespace {

render::SiteNamer NamerFor(Session& session, ThreadState& thread) {
  return {SymbolizerOf(thread), session.writer.heap().view(), 0};
}

}  // namespace

const std::string& SiteText(Session& session, ThreadState& thread, const log::Event& event) {
  std::string& text = thread.traced_sites[uint64_t{event.site.native} << 32 | event.site.python];
  if (text.empty()) {
    RunOnLargeStack([&] {
      const DlErrorKeeper keeper;
      render::SiteNamer namer = NamerFor(session, thread);
      text = render::PlaceInModel(event, namer);
    });
  }
  return text;
}

void Trace(Session& session, ThreadState& thread) {
  std::unique_lock lock(session.mutex);
  const log::Labels labels = session.labels.Open();
  lock.unlock();
  const std::string site =
      SiteText(session, thread, thread.event) + render::During(thread.event, labels);
  RunOnLargeStack([&] {
    session.output.Trace(render::EventLine(thread.event, NamerFor(session, thread), site));
  });
}

}  // namespace gpuguard::preload

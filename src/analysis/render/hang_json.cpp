#include "analysis/render/event_text.h"
#include "analysis/render/json.h"

namespace gpuguard::render {

Json ToJson(const diagnose::HangFinding& hang, const log::Snapshot& /*log*/, SiteNamer& namer) {
  Json threads = Json::array();
  for (const diagnose::Waiter& waiter : hang.waiters) {
    Json& json = threads.emplace_back(EventJson(waiter.call, namer));
    json["waiting"] = waiter.polls != 0 ? "polling" : "blocked";
    json["waited_ns"] = waiter.waited_ns;
    if (waiter.polls != 0) json["polls"] = waiter.polls;
  }
  return {{"limit_ns", hang.limit_ns},
          {"watchdog", hang.watched},
          {"threads", threads},
          {"suspects", SuspectsJson(hang.suspects, namer)},
          {"doubts", hang.caveats}};
}

}  // namespace gpuguard::render

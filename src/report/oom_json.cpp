#include "diagnose/errors.h"
#include "report/advice.h"
#include "report/event_text.h"
#include "report/json.h"
#include "support/text.h"

namespace gpuguard::report {

Json ToJson(const diagnose::OomFinding& finding, const log::Snapshot& log, SiteNamer& namer) {
  const log::Oom& oom = finding.oom;
  const Explanation explanation = Explain(oom, log.heap);
  Json holders = Json::array();
  for (const log::Holder& holder : oom.holders) {
    if (holder.blocks == 0) continue;
    holders.push_back({{"bytes", holder.bytes},
                       {"blocks", holder.blocks},
                       {"site", SiteJson(holder.site, holder.flags, log::kNone, namer)}});
  }
  return {{"kind", "oom"},
          {"error", diagnose::ErrorName(oom.call.vendor, oom.call.status)},
          {"time", TimeText(oom.call.end_ns)},
          {"device", IndexOrNull(oom.call.device)},
          {"certain", true},
          {"suspects", Json::array()},
          {"api", log.heap.Text(oom.call.api)},
          {"bytes", oom.call.bytes},
          {"memory", NameOf(oom.call.memory)},
          {"site", SiteJson(oom.call.site, oom.call.flags, log::kNone, namer)},
          {"attempts", oom.attempts},
          {"count", oom.count},
          {"may_still_retry", finding.may_still_retry},
          {"outcome", explanation.key},
          {"explanation", Cat(explanation.what, ' ', explanation.remedy)},
          {"held_bytes", oom.held_bytes},
          {"held_blocks", oom.held_blocks},
          {"holders", holders}};
}

}  // namespace gpuguard::report

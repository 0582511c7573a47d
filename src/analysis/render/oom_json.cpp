#include "analysis/render/advice.h"
#include "analysis/render/event_text.h"
#include "analysis/render/json.h"
#include "analysis/render/oom_text.h"
#include "base/text.h"

namespace gpuguard::render {

Json ToJson(const diagnose::OomFinding& finding, const log::Snapshot& log, SiteNamer& namer) {
  const log::Oom& oom = finding.oom;
  const Explanation explanation = Explain(oom, log.heap);
  Json holders = Json::array();
  for (const log::Holder& holder : oom.holders) {
    if (holder.blocks == 0) continue;
    holders.push_back({{"bytes", holder.bytes},
                       {"blocks", holder.blocks},
                       {"growing", std::ranges::count(finding.growing, holder.site) != 0},
                       {"site", SiteJson(holder.site, holder.flags, log::kNone, namer)}});
  }
  const log::Shortage& shortage = finding.shortage;
  Json libraries = Json::array();
  for (const log::Shortage::Share& share : shortage.libraries) {
    if (share.blocks == 0) continue;
    libraries.emplace_back(LibraryJson(share.library, log.heap))
        .update({{"bytes", share.bytes}, {"blocks", share.blocks}});
  }
  const auto if_known = [&](uint64_t bytes) {
    return shortage.total_bytes != 0 ? Json(bytes) : Json();
  };
  const MaskingLibrary* masking = MaskingLibraryOf(oom, namer);
  return {{"device", IndexOrNull(oom.call.device)},
          {"suspects", Json::array()},
          {"api", log.heap.Text(oom.call.api)},
          {"bytes", oom.call.bytes},
          {"memory", NameOf(oom.call.memory)},
          {"site", SiteJson(oom.call.site, oom.call.flags, log::kNone, namer)},
          {"injected", (oom.call.flags & log::kInjected) != 0},
          {"attempts", oom.attempts},
          {"count", oom.count},
          {"may_still_retry", finding.may_still_retry},
          {"outcome", explanation.key},
          {"explanation", Cat(explanation.what, ' ', explanation.remedy)},
          {"held_bytes", oom.held_bytes},
          {"held_blocks", oom.held_blocks},
          {"holders", holders},
          {"libraries", libraries},
          {"free_bytes", if_known(shortage.free_bytes)},
          {"total_bytes", if_known(shortage.total_bytes)},
          {"unattributed_bytes", if_known(finding.unattributed())},
          {"disguised_by", masking != nullptr ? Json(masking->name) : Json()}};
}

}  // namespace gpuguard::render

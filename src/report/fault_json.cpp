#include "diagnose/errors.h"
#include "report/advice.h"
#include "report/event_text.h"
#include "report/json.h"
#include "support/text.h"

namespace gpuguard::report {

Json SuspectsJson(const std::vector<diagnose::Suspect>& suspects, SiteNamer& namer) {
  Json list = Json::array();
  for (const diagnose::Suspect& suspect : suspects) {
    Json json = EventJson(suspect.calls.first, namer);
    // A copy, a set or a graph has no kernel; its call stands in, so that the field is always text.
    if (!json["kernel"].is_string()) json["kernel"] = WorkName(suspect.calls.first, namer, 200);
    json["count"] = suspect.calls.count;
    json["evidence"] = suspect.evidence;
    list.push_back(std::move(json));
  }
  return list;
}

Json ToJson(const diagnose::FaultFinding& fault, const log::Snapshot& log, SiteNamer& namer) {
  const log::Event& messenger = fault.messenger;
  const std::string selector = SettlingSelector(fault, log, namer);
  const bool certain = fault.proof != diagnose::Proof::kNone;
  return {{"kind", "fault"},
          {"error", diagnose::ErrorName(messenger.vendor, messenger.status)},
          {"time", TimeText(messenger.end_ns)},
          {"device", IndexOrNull(messenger.device)},
          {"certain", certain},
          {"proof", !certain                                ? Json()
                    : fault.proof == diagnose::Proof::kSync ? Json("sync")
                                                            : Json("elimination")},
          {"suspects", SuspectsJson(fault.suspects, namer)},
          {"doubts", fault.doubts},
          {"reported_by", EventJson(messenger, namer)},
          {"echoes", fault.echoes},
          {"rerun_with", selector.empty() ? Json() : Json("GPUGUARD_SYNC=" + selector)}};
}

Json ToJson(const diagnose::UnfinishedFinding& finding, const log::Snapshot& /*log*/,
            SiteNamer& namer) {
  Json open_calls = Json::array();
  for (const log::Event& call : finding.open_calls) open_calls.push_back(EventJson(call, namer));
  return {{"kind", "unfinished"},
          {"error", nullptr},
          {"time", TimeText(finding.time_ns)},
          {"certain", false},
          {"suspects", SuspectsJson(finding.suspects, namer)},
          {"doubts", finding.doubts},
          {"open_calls", open_calls}};
}

}  // namespace gpuguard::report

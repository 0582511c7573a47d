#include "analysis/render/process_json.h"

#include "analysis/diagnose/diagnose.h"
#include "analysis/render/event_text.h"
#include "analysis/render/process_text.h"
#include "analysis/render/text.h"

namespace gpuguard::render {

Json WholeProcessJson(const log::Snapshot& log, std::span<const diagnose::Finding> findings,
                      const diagnose::Member& member, SiteNamer& namer) {
  const std::optional<int> status = member.identity.exit_status;
  const log::Section& events = log.header.sections[log::kEvents];
  Json json = ProcessJson(log);
  json.update({{"command", log::CommandOf(log)},
               {"log", log.path},
               {"state", NameOf(log::StateOf(log))},
               {"exit_status", status ? Json(*status) : Json()},
               {"role", diagnose::NameOf(member.role)},
               {"started", TimeText(log.header.start_ns)},
               {"calls", events.used},
               {"calls_in_log", log.events.size()},
               {"recovered_allocation_failures", log.header.recovered_ooms},
               {"damage", log.damage},
               {"findings", Json::array()},
               {"open_calls", Json::array()},
               {"failed_calls", Json::array()}});
  for (const diagnose::Finding& finding : findings) {
    json["findings"].push_back(FindingJson(finding, log, namer));
  }
  for (const log::Event& call : CallsInProgress(log)) {
    json["open_calls"].push_back(EventJson(call, namer));
  }
  for (const diagnose::FailedCalls& calls : diagnose::OtherErrors(log)) {
    Json& call = json["failed_calls"].emplace_back(EventJson(calls.first, namer));
    call["count"] = calls.count;
    call["advice"] = AdviceOn(calls);
  }
  json.update(LiveJson(log, namer.labels()));
  json["notices"] = NotesOn(log, namer);
  return json;
}

}  // namespace gpuguard::render

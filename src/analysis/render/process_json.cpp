#include "analysis/diagnose/diagnose.h"
#include "analysis/render/event_text.h"
#include "analysis/render/json.h"
#include "analysis/render/live_text.h"
#include "analysis/render/process_text.h"
#include "analysis/render/text.h"

namespace gpuguard::render {
namespace {

Json LiveJson(const log::Snapshot& log, const log::Labels& labels) {
  constexpr const char* kStates[] = {"waiting", "applied", "refused", "superseded"};
  Json json = {{"setting_changes", Json::array()}, {"labels", Json::array()}};
  for (const log::SettingChange& change :
       log::ReadChanges(log::FindLiveSection(log.memory, log.header))) {
    const log::Change& record = change.record;
    const bool applied = change.state == log::ChangeState::kApplied;
    json["setting_changes"].push_back(
        {{"number", record.number},
         {"name", ShortSettingName(log::TextIn(record.name))},
         {"value", log::TextIn(record.value)},
         {"state", kStates[static_cast<size_t>(change.state)]},
         {"asked", TimeText(record.posted_ns)},
         {"asked_by_pid", record.posted_by},
         {"applied", applied ? Json(TimeText(record.answered_ns)) : Json()},
         {"after_launches", applied ? Json(record.launches) : Json()}});
  }
  for (const log::Label& label : labels.Open()) {
    json["labels"].push_back({{"thread", label.thread}, {"label", log::TextIn(label.text)}});
  }
  return json;
}

}  // namespace

Json WholeProcessJson(const log::Snapshot& log, std::span<const diagnose::Finding> findings,
                      const diagnose::Member& member, SiteNamer& namer) {
  const std::optional<int> status = member.identity.exit_status;
  const log::Section& events = log.header.sections[log::kEvents];
  Json json = ProcessJson(log);
  json.update(
      {{"command", log::CommandOf(log)},
       {"log", log.path},
       {"state", NameOf(log::StateOf(log))},
       {"exit_status", status ? Json(*status) : Json()},
       {"role", diagnose::NameOf(member.role)},
       {"started", TimeText(log.header.start_ns)},
       {"calls", events.used},
       {"calls_in_log", log.events.size()},
       {"recovered_allocation_failures", log.header.recovered_ooms},
       {"damage", log.damage},
       {"findings", ArrayOf(findings, [&](auto& one) { return FindingJson(one, log, namer); })},
       {"open_calls",
        ArrayOf(CallsInProgress(log), [&](auto& call) { return EventJson(call, namer); })},
       {"failed_calls", Json::array()}});
  for (const diagnose::FailedCalls& calls : diagnose::OtherErrors(log)) {
    json["failed_calls"]
        .emplace_back(EventJson(calls.first, namer))
        .update({{"count", calls.count}, {"advice", AdviceOn(calls)}});
  }
  json.update(LiveJson(log, namer.labels()));
  json["notices"] = NotesOn(log, namer);
  return json;
}

}  // namespace gpuguard::render

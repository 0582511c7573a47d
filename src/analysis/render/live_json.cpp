#include "analysis/render/event_text.h"
#include "analysis/render/json.h"
#include "analysis/render/live_text.h"

namespace gpuguard::render {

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

}  // namespace gpuguard::render

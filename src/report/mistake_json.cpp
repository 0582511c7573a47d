#include "report/advice.h"
#include "report/event_text.h"
#include "report/json.h"

namespace gpuguard::report {
namespace {

const char* NameOf(log::Fate fate) {
  switch (fate) {
    case log::Fate::kRead:
      return "read";
    case log::Fate::kOverwritten:
      return "overwritten";
    case log::Fate::kReturned:
      return "returned";
    default:
      return "unread";
  }
}

}  // namespace

Json ToJson(const diagnose::MistakeFinding& finding, const log::Snapshot& /*log*/,
            SiteNamer& namer) {
  const log::Mistake& mistake = finding.mistake;
  const log::Event& headline = finding.headline();
  const auto call = [&](const log::Event& event) {
    return event.api != log::kNone ? EventJson(event, namer) : Json();
  };
  Json json = {{"device", IndexOrNull(headline.device)},
               {"suspects", Json::array()},
               {"count", mistake.count},
               {"advice", AdviceOn(finding)}};
  switch (mistake.kind) {
    case log::MistakeKind::kStaleError:
      json["left_by"] = call(mistake.cause);
      json["read_by"] = call(mistake.reader);
      json["read_after"] = call(mistake.context);
      break;
    case log::MistakeKind::kFailedLaunch: {
      diagnose::Suspect launch{{.shown = mistake.cause, .count = mistake.count, .replay = {}}};
      launch.evidence = {"the launch failed"};
      json["suspects"] = SuspectsJson({launch}, namer);
      json["fate"] = NameOf(mistake.fate);
      json["dropped_by"] = call(mistake.reader);
      break;
    }
    case log::MistakeKind::kSpoiledCapture:
      json["spoiled_by"] = call(mistake.cause);
      json["begun_by"] = call(mistake.context);
      json["reported_by"] = call(mistake.reader);
      break;
    default:
      json["initialised_by"] = call(mistake.cause);
      json["initialised_by"]["pid"] = mistake.initialiser_pid;
      json["reported_by"] = call(mistake.reader);
  }
  return json;
}

}  // namespace gpuguard::report

#include "analysis/render/advice.h"
#include "analysis/render/event_text.h"
#include "analysis/render/json.h"

namespace gpuguard::render {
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

Json ToJson(const diagnose::MisuseFinding& finding, const log::Snapshot& /*log*/,
            SiteNamer& namer) {
  const log::Misuse& misuse = finding.misuse;
  const log::Event& headline = finding.headline();
  const auto call = [&](const log::Event& event) {
    return event.api != log::kNone ? EventJson(event, namer) : Json();
  };
  Json json = {{"device", IndexOrNull(headline.device)},
               {"suspects", Json::array()},
               {"count", misuse.count},
               {"advice", AdviceOn(finding)}};
  switch (misuse.kind) {
    case log::MisuseKind::kStaleError:
      json["left_by"] = call(misuse.cause);
      json["read_by"] = call(misuse.reader);
      json["read_after"] = call(misuse.context);
      break;
    case log::MisuseKind::kFailedLaunch: {
      diagnose::Suspect launch{{.shown = misuse.cause, .count = misuse.count, .replay = {}}};
      launch.evidence = {"the launch failed"};
      json["suspects"] = SuspectsJson({launch}, namer);
      json["fate"] = NameOf(misuse.fate);
      json["dropped_by"] = call(misuse.reader);
      break;
    }
    case log::MisuseKind::kSpoiledCapture:
      json["spoiled_by"] = call(misuse.cause);
      json["begun_by"] = call(misuse.context);
      json["reported_by"] = call(misuse.reader);
      break;
    default:
      json["initialised_by"] = call(misuse.cause);
      json["initialised_by"]["pid"] = misuse.initialiser_pid;
      json["reported_by"] = call(misuse.reader);
  }
  return json;
}

}  // namespace gpuguard::render

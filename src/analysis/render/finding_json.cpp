#include <algorithm>

#include "analysis/diagnose/diagnose.h"
#include "analysis/diagnose/fingerprint.h"
#include "analysis/diagnose/summary.h"
#include "analysis/render/advice.h"
#include "analysis/render/argument_text.h"
#include "analysis/render/check_text.h"
#include "analysis/render/event_text.h"
#include "analysis/render/json.h"
#include "analysis/render/memory_text.h"
#include "analysis/render/oom_text.h"
#include "analysis/render/race_text.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

Json BadArgumentJson(const diagnose::CheckFinding& finding, SiteNamer& namer) {
  const log::Violation& violation = finding.violation;
  const log::Event& call = violation.call;
  const log::Hint& hint = violation.hint;
  const Json argument = log::HasKernel(violation)
                            ? Json(hint.argument + 1)
                            : Json(hint.argument == log::kSource ? "source" : "destination");
  Json suspects = SuspectsJson(finding.suspects, namer);
  suspects[0]["evidence"].push_back(ProblemText(violation, namer));
  return {{"device", IndexOrNull(call.device)},
          {"suspects", suspects},
          {"count", violation.count},
          {"thrown", violation.thrown != 0},
          {"argument", argument},
          {"value", Hex(hint.value)},
          {"problem", violation.excess != 0 ? "overrun" : NameOf(hint.kind)},
          {"excess_bytes", violation.excess},
          {"block", BlockJson(hint.where, namer)},
          {"failed_allocation",
           violation.failure.sequence != 0 ? EventJson(violation.failure, namer) : Json()}};
}

Json OverrunJson(const diagnose::CheckFinding& finding, SiteNamer& namer) {
  const log::Violation& overrun = finding.violation;
  constexpr std::string_view kOccasions[] = {"free", "context-end", "exit", "before-launch",
                                             "after-launch"};
  const auto occasion = static_cast<size_t>(overrun.occasion);
  const log::Allocation& block = overrun.hint.where.block;
  return {{"device", IndexOrNull(block.device)},
          {"suspects", SuspectsJson(finding.suspects, namer)},
          {"count", overrun.count},
          {"block", BlockJson(overrun.hint.where, namer)},
          {"first_byte", overrun.hint.value - block.address},
          {"last_byte", block.bytes + overrun.excess - 1},
          {"may_go_further", overrun.truncated != 0},
          {"found", occasion < std::size(kOccasions) ? Json(kOccasions[occasion]) : Json()},
          {"found_at",
           overrun.occasion == log::Occasion::kExit
               ? Json()
               : SiteJson(overrun.call.site, overrun.call.flags, overrun.call.kernel, namer)}};
}

Json RaceJson(const diagnose::CheckFinding& finding, SiteNamer& namer) {
  const log::Violation& race = finding.violation;
  Json suspects = SuspectsJson(finding.suspects, namer);
  for (size_t side = 0; side < suspects.size(); ++side) {
    const int argument = side == 0 ? race.hint.argument : race.hint.offset;
    suspects[side]["access"] = TextOrNull(NameOfAccess(race.accesses[side]));
    suspects[side]["argument"] =
        race.suspects[side].op == Op::kLaunch ? Json(argument + 1) : Json();
  }
  const log::Event& heir = race.failure;
  return {{"device", IndexOrNull(race.suspects[0].device)},
          {"suspects", suspects},
          {"count", race.count},
          {"cause", CauseOfRace(race)},
          {"address", Hex(race.hint.value)},
          {"block", BlockJson(race.hint.where, namer)},
          {"reused_at",
           heir.address != 0 ? SiteJson(heir.site, heir.flags, log::kNone, namer) : Json()},
          {"found_at", SiteJson(race.call.site, race.call.flags, race.call.kernel, namer)},
          {"advice", RemedyOfRace(race, namer)}};
}

const char* FateName(log::Fate fate) {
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

Json ToJson(const diagnose::CheckFinding& finding, const log::Snapshot& /*log*/, SiteNamer& namer) {
  if (log::IsRace(finding.violation)) return RaceJson(finding, namer);
  return finding.violation.kind == log::ViolationKind::kOverrun ? OverrunJson(finding, namer)
                                                                : BadArgumentJson(finding, namer);
}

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
      json["fate"] = FateName(misuse.fate);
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

Json ToJson(const diagnose::OomFinding& finding, const log::Snapshot& log, SiteNamer& namer) {
  const log::Oom& oom = finding.oom;
  const Explanation explanation = Explain(oom, log.heap);
  Json holders = Json::array();
  const auto add = [&](const log::Holder& holder, bool growing) {
    holders.push_back({{"bytes", holder.bytes},
                       {"blocks", holder.blocks},
                       {"tensors", holder.tensors != 0},
                       {"growing", growing},
                       {"site", SiteJson(holder.site, holder.flags, log::kNone, namer)}});
  };
  if (finding.has_tensors()) {
    for (const HolderRow& row : HolderRows(finding, namer)) add(row.sum, row.growing);
  } else {
    for (const log::Holder& holder : finding.holders) {
      add(holder, std::ranges::count(finding.growing, holder.site) != 0);
    }
  }
  const log::Shortage& shortage = finding.shortage;
  Json libraries = Json::array();
  for (const log::Shortage::Share& share : shortage.libraries) {
    if (share.blocks == 0) continue;
    libraries.emplace_back(LibraryJson(share.library, log))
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
          {"tensors", finding.has_tensors() ? CacheJson(finding.tensors.cache) : Json()},
          {"tensor_bytes", NonZeroOrNull(finding.tensors.requested)},
          {"caught", finding.caught},
          {"free_bytes", if_known(shortage.free_bytes)},
          {"total_bytes", if_known(shortage.total_bytes)},
          {"unattributed_bytes", if_known(finding.unattributed())},
          {"disguised_by", masking != nullptr ? Json(masking->name) : Json()}};
}

Json ToJson(const diagnose::LeakFinding& leak, const log::Snapshot& log, SiteNamer& namer) {
  const log::Account& account = leak.account;
  Json json = {{"device", IndexOrNull(account.device)},
               {"suspects", Json::array()},
               {"memory", NameOf(account.holding)},
               {"bytes", leak.bytes()},
               {"blocks", leak.blocks()},
               {"since", TimeText(leak.since.ns)},
               {"bytes_then", leak.bytes_then},
               {"launches", leak.launches()},
               {"site", SiteJson(account.site, account.flags, log::kNone, namer)}};
  json.update(LibraryJson(account.library, log));
  return json;
}

}  // namespace

Json FindingJson(const diagnose::Finding& finding, const log::Snapshot& log, SiteNamer& namer) {
  const diagnose::Summary summary = diagnose::Summarise(finding);
  const std::optional<log::EventLabel> label = namer.labels().Of(summary.subject);
  Json json = {{"kind", summary.kind},
               {"error", TextOrNull(summary.error)},
               {"fingerprint", diagnose::Fingerprint(finding, log)},
               {"time", TimeText(diagnose::TimeOf(finding))},
               {"certain", summary.certain},
               {"label", label ? Json(label->text) : Json()}};
  json.update(std::visit([&](const auto& which) { return ToJson(which, log, namer); }, finding));
  // Even the kinds that need no proof are only as good as their record.
  if (!log.damage.empty()) json["certain"] = false;
  return json;
}

}  // namespace gpuguard::render

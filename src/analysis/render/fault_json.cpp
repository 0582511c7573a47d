#include "analysis/diagnose/ranking.h"
#include "analysis/render/advice.h"
#include "analysis/render/alarm_text.h"
#include "analysis/render/argument_text.h"
#include "analysis/render/event_text.h"
#include "analysis/render/gpu_text.h"
#include "analysis/render/json.h"
#include "analysis/render/suspect_list.h"
#include "base/function_name.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

Json ProofJson(diagnose::Proof proof) {
  if (proof == diagnose::Proof::kNone) return nullptr;
  if (proof == diagnose::Proof::kSync) return "sync";
  if (proof == diagnose::Proof::kGpu) return "gpu";
  if (proof == diagnose::Proof::kAssert) return "assert";
  return proof == diagnose::Proof::kMarkers ? "markers" : "elimination";
}

Json ArgumentsJson(const diagnose::Suspect& suspect, const log::HeapView& heap) {
  if (suspect.arguments.layout == log::kNone) return nullptr;
  Json list = Json::array();
  for (const TypedParameter& parameter :
       ParametersOf(suspect.calls.shown.kernel, suspect.arguments.layout, heap)) {
    const std::string value =
        ValueText(parameter, parameter.In(suspect.arguments.bytes).value_or(""));
    list.push_back({{"type", TextOrNull(parameter.type)},
                    {"bytes", parameter.place.size},
                    {"value", TextOrNull(value)}});
  }
  return list;
}

Json AddressJson(const diagnose::FaultFinding& fault, const log::Snapshot& log, SiteNamer& namer) {
  if (fault.places.empty()) return nullptr;
  Json places = Json::array();
  for (const diagnose::Place& place : fault.places) {
    places.push_back({{"kind", NameOf(place.kind)},
                      {"text", PlaceText(place, fault, log, namer)},
                      {"distance", place.distance},
                      {"block", BlockJson(place.where, namer)}});
  }
  return {{"value", Hex(fault.alarm.address)},
          {"access", TextOrNull(NameOf(fault.gpu.access))},
          {"imprecise", (fault.alarm.flags & log::kImprecise) != 0},
          {"places", places}};
}

Json KernelFrameJson(const log::KernelFrame& frame) {
  return {{"function", TextOrNull(Demangle(frame.function))},
          {"file", TextOrNull(frame.file)},
          {"line", NonZeroOrNull(frame.line)}};
}

Json KernelSiteJson(std::span<const log::KernelFrame> site) {
  if (site.empty()) return nullptr;
  Json json = KernelFrameJson(site[0]);
  json["inlined_at"] = ArrayOf(site.subspan(1), KernelFrameJson);
  return json;
}

Json HintJson(const log::Hint& hint, SiteNamer& namer) {
  return {{"kind", NameOf(hint.kind)},
          {"argument", hint.argument + 1},
          {"offset", hint.offset},
          {"value", Hex(hint.value)},
          {"block", BlockJson(hint.where, namer)}};
}

Json GraphJson(const log::Unfinished& calls, SiteNamer& namer) {
  if (calls.nodes == 0) return nullptr;
  return {{"node", calls.node},
          {"nodes", calls.nodes},
          {"site_is_instantiation", (calls.node_flags & log::kSiteIsInstantiation) != 0},
          {"from_device", (calls.node_flags & log::kFromDevice) != 0},
          {"replayed_at", SiteJson(calls.replay, calls.replay_flags, log::kNone, namer)}};
}

}  // namespace

Json SuspectsJson(const std::vector<diagnose::Suspect>& suspects, SiteNamer& namer) {
  Json list = Json::array();
  const size_t hinted = diagnose::CountHinted(suspects);
  size_t rank = 1;
  for (const diagnose::Suspect& suspect : suspects) {
    if (suspect.weight != suspects[rank - 1].weight) rank = list.size() + 1;
    const log::Unfinished& calls = suspect.calls;
    Json json = EventJson(calls.shown, namer);
    // A copy, a set or a graph has no kernel; its call stands in, so that the field is always text.
    if (!json["kernel"].is_string()) json["kernel"] = SuspectName(calls, namer, 200);
    for (const char* field : {"layer", "layer_type", "forward_site"}) json.emplace(field, nullptr);
    json["hint_rank"] = list.size() < hinted ? Json(rank) : Json();
    json["count"] = calls.count;
    json["first_launch"] = calls.first_launch != 0 ? Json(calls.first_launch) : Json();
    json["last_launch"] = calls.last_launch != 0 ? Json(calls.last_launch) : Json();
    json["graph"] = GraphJson(calls, namer);
    json["arguments"] = ArgumentsJson(suspect, namer.heap());
    json["tensors"] = ArrayOf(suspect.tensors, [&](auto& one) { return HintJson(one, namer); });
    json["clues"] = Json::array();
    json["evidence"] = Json::array();
    for (const log::Hint& hint : suspect.hints) {
      json["clues"].push_back(HintJson(hint, namer));
      json["evidence"].push_back(HintText(hint, suspect, namer));
    }
    for (const std::string& reason : suspect.evidence) json["evidence"].push_back(reason);
    list.push_back(std::move(json));
  }
  return list;
}

Json GpuEvidenceJson(const diagnose::GpuEvidence& gpu) {
  return {{"exception", TextOrNull(NameOf(gpu.exception))},
          {"kernel_offset", gpu.offset ? Json(*gpu.offset) : Json()},
          {"kernel_site", KernelSiteJson(gpu.site)},
          {"assertion", gpu.assertion ? Json(gpu.assertion->condition) : Json()},
          {"block", gpu.block ? Json(*gpu.block) : Json()},
          {"thread", gpu.threads.size() == 1 ? Json(gpu.threads[0]) : Json()},
          {"threads", gpu.threads},
          {"dump", TextOrNull(gpu.dump)}};
}

Json ToJson(const diagnose::FaultFinding& fault, const log::Snapshot& log, SiteNamer& namer) {
  const log::Event& reporter = fault.reporter;
  const std::string settings = RerunSettings(fault, log, namer);
  Json json = {{"device", IndexOrNull(reporter.device)},
               {"proof", ProofJson(fault.proof)},
               {"kernel_certain", fault.kernel_proof != diagnose::Proof::kNone},
               {"suspects", SuspectsJson(fault.suspects, namer)},
               {"doubts", fault.caveats},
               {"cause", TextOrNull(NameOf(fault.alarm.cause))},
               {"address", AddressJson(fault, log, namer)},
               {"aborts", reporter.op == Op::kAlarm && log::Aborts(fault.alarm.action)},
               {"failed_allocation",
                fault.ignored_failure ? EventJson(fault.ignored_failure->call, namer) : Json()},
               {"reported_by", EventJson(reporter, namer)},
               {"echoes", fault.echoes},
               {"first", !fault.later},
               {"hardware", fault.hardware},
               {"gpu_uuid", TextOrNull(GpuUuid(reporter, log))},
               {"advice", AdviceOn(fault)},
               {"rerun_with", TextOrNull(settings)}};
  json.update(GpuEvidenceJson(fault.gpu));
  return json;
}

Json ToJson(const diagnose::UnfinishedFinding& finding, const log::Snapshot& /*log*/,
            SiteNamer& namer) {
  Json open_calls = Json::array();
  for (const log::Event& call : finding.open_calls) open_calls.push_back(EventJson(call, namer));
  return {{"suspects", SuspectsJson(finding.suspects, namer)},
          {"doubts", finding.caveats},
          {"open_calls", open_calls}};
}

}  // namespace gpuguard::render

#include "report/json.h"

#include "diagnose/errors.h"
#include "report/advice.h"
#include "report/event_text.h"
#include "support/text.h"

namespace gpuguard::report {
namespace {

Json TextOrNull(std::string_view text) { return text.empty() ? Json() : Json(text); }
Json IndexOrNull(int index) { return index < 0 ? Json() : Json(index); }

Json FrameJson(const NamedFrame& frame) {
  Json json = {{"function", TextOrNull(frame.source.function)},
               {"file", TextOrNull(frame.source.file)},
               {"line", frame.source.file.empty() ? Json() : Json(frame.source.line)},
               {"inlined", frame.source.inlined},
               {"module", TextOrNull(frame.module)},
               {"offset", Hex(frame.offset)}};
  if (frame.state != symbols::FileState::kSame) {
    json["module_state"] = frame.state == symbols::FileState::kChanged ? "changed" : "missing";
  }
  return json;
}

Json SiteJson(log::Site site, uint16_t flags, log::Ref kernel, SiteNamer& namer) {
  const auto python = namer.heap().Python(site.python);
  const auto& native = namer.Native(site.native);
  Json json = {{"summary", namer.Lines(site, flags, kernel, 1)[0].Text()},
               {"python", Json::array()},
               {"native", Json::array()},
               {"python_inferred", (flags & log::kPythonInferred) != 0},
               {"truncated", python.truncated || native.truncated}};
  for (const PythonFrame& frame : python.frames) {
    json["python"].push_back(
        {{"function", frame.function}, {"file", frame.file}, {"line", frame.line}});
  }
  for (const NamedFrame& frame : native.frames) json["native"].push_back(FrameJson(frame));
  return json;
}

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

struct FindingWriter {
  const log::Snapshot& log;
  SiteNamer& namer;

  Json operator()(const diagnose::FaultFinding& fault) const {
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

  Json operator()(const diagnose::OomFinding& finding) const {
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

  Json operator()(const diagnose::UnfinishedFinding& finding) const {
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
};

}  // namespace

Json EventJson(const log::Event& event, SiteNamer& namer) {
  const bool returned = (event.flags & log::kReturned) != 0;
  Json json = {{"sequence", event.sequence},
               {"time", TimeText(event.start_ns)},
               {"kind", KindOf(event.op)},
               {"api", namer.heap().Text(event.api)},
               {"status", returned ? Json(event.status) : Json()},
               {"error", returned && event.status != 0
                             ? Json(diagnose::ErrorName(event.vendor, event.status))
                             : Json()},
               {"duration_ns",
                returned ? Json(event.end_ns - std::min(event.end_ns, event.start_ns)) : Json()},
               {"thread", event.thread},
               {"device", IndexOrNull(event.device)},
               {"stream", event.stream != 0 ? Json(event.stream) : Json()}};
  if (event.stream_type == log::StreamType::kLegacy) json["default_stream"] = "legacy";
  if (event.stream_type == log::StreamType::kPerThread) json["default_stream"] = "per-thread";
  if ((event.flags & log::kCaptured) != 0) json["captured"] = true;
  if (log::IsLaunch(event.op)) json["launch"] = event.launch;
  if (event.op == log::Op::kLaunch) {
    json["kernel"] = TextOrNull(namer.KernelName(event.kernel));
    json["grid"] = event.grid;
    json["block"] = event.block;
    json["shared_bytes"] = event.bytes;
  } else {
    if (event.bytes != 0 || event.op == log::Op::kAlloc) json["bytes"] = event.bytes;
    if (event.memory != log::Memory::kNone) json["memory"] = NameOf(event.memory);
    if (event.address != 0) json["address"] = Hex(event.address);
    if (event.source != 0) json["source"] = Hex(event.source);
  }
  json["site"] = SiteJson(event.site, event.flags, event.kernel, namer);
  return json;
}

Json FindingJson(const diagnose::Finding& finding, const log::Snapshot& log, SiteNamer& namer) {
  return std::visit(FindingWriter{log, namer}, finding);
}

Json ProcessJson(const log::Snapshot& log) {
  return {{"pid", log.header.pid},
          {"rank", IndexOrNull(log.header.rank)},
          {"host", log.heap.Text(log.header.host)}};
}

std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace);
}

}  // namespace gpuguard::report

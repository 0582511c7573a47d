#include "analysis/render/json.h"

#include "analysis/diagnose/diagnose.h"
#include "analysis/diagnose/summary.h"
#include "analysis/render/event_text.h"
#include "base/status.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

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

}  // namespace

Json SiteJson(log::Site site, uint16_t flags, log::Ref kernel, SiteNamer& namer) {
  const auto python = namer.heap().Python(site.python);
  const auto& native = namer.Native(site.native);
  Json json = {{"summary", namer.Place(site, flags, kernel)},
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

Json BlockJson(const log::Freed& where, SiteNamer& namer) {
  const log::Allocation& block = where.block;
  if (block.address == 0) return nullptr;
  return {{"address", Hex(block.address)},
          {"bytes", block.bytes},
          {"memory", NameOf(block.memory)},
          {"device", IndexOrNull(block.device)},
          {"allocated_at", SiteJson(block.site, block.flags, log::kNone, namer)},
          {"freed_at",
           where.sequence != 0 ? SiteJson(where.site, where.flags, log::kNone, namer) : Json()}};
}

Json EventJson(const log::Event& event, SiteNamer& namer) {
  const bool returned = (event.flags & log::kReturned) != 0;
  Json json = {{"sequence", event.sequence},
               {"time", TimeText(event.start_ns)},
               {"kind", KindOf(event.op)},
               {"api", namer.heap().Text(event.api)},
               {"status", returned ? Json(event.status) : Json()},
               {"error", returned && event.status != 0 ? Json(ErrorName(event.vendor, event.status))
                                                       : Json()},
               {"duration_ns",
                returned ? Json(event.end_ns - std::min(event.end_ns, event.start_ns)) : Json()},
               {"thread", event.thread},
               {"device", IndexOrNull(event.device)},
               {"stream", event.stream != 0 ? Json(event.stream) : Json()}};
  if (event.stream_type == log::StreamType::kLegacy) json["default_stream"] = "legacy";
  if (event.stream_type == log::StreamType::kPerThread) json["default_stream"] = "per-thread";
  if ((event.flags & log::kCaptured) != 0) json["captured"] = true;
  if ((event.flags & log::kInjected) != 0) json["injected"] = true;
  if ((event.flags & log::kRefused) != 0) json["refused"] = true;
  if (IsLaunch(event.op)) json["launch"] = event.launch;
  if (event.op == Op::kLaunch) {
    json["kernel"] = TextOrNull(namer.KernelName(event.kernel));
    json["grid"] = event.grid;
    json["block"] = event.block;
    json["shared_bytes"] = event.bytes;
  } else {
    if (event.bytes != 0 || event.op == Op::kAlloc) json["bytes"] = event.bytes;
    if (event.memory != log::Memory::kNone) json["memory"] = NameOf(event.memory);
    if (event.address != 0) json["address"] = Hex(event.address);
    if (event.source != 0) json["source"] = Hex(event.source);
  }
  if (const std::optional<log::EventLabel> label = namer.labels().Of(event)) {
    json["label"] = label->text;
    json["label_inferred"] = label->inferred;
  }
  json["site"] = SiteJson(event.site, event.flags, event.kernel, namer);
  return json;
}

Json FindingJson(const diagnose::Finding& finding, const log::Snapshot& log, SiteNamer& namer) {
  const diagnose::Summary summary = diagnose::Summarise(finding);
  const std::optional<log::EventLabel> label = namer.labels().Of(summary.subject);
  Json json = {{"kind", summary.kind},
               {"error", TextOrNull(summary.error)},
               {"time", TimeText(diagnose::TimeOf(finding))},
               {"certain", summary.certain},
               {"label", label ? Json(label->text) : Json()}};
  json.update(std::visit([&](const auto& which) { return ToJson(which, log, namer); }, finding));
  // Even the kinds that need no proof are only as good as their record.
  if (!log.damage.empty()) json["certain"] = false;
  return json;
}

Json ProcessJson(const log::Identity& process) {
  return {{"pid", process.pid}, {"rank", IndexOrNull(process.rank)}, {"host", process.host}};
}

Json ProcessJson(const log::Snapshot& log) { return ProcessJson(log::IdentityOf(log)); }

std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace);
}

}  // namespace gpuguard::render

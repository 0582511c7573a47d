#include "analysis/render/json.h"

#include <algorithm>

#include "analysis/diagnose/layers.h"
#include "analysis/render/event_text.h"
#include "analysis/render/layer_text.h"
#include "base/status.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

constexpr size_t kSiteCacheBytes = size_t{128} << 20;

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

// Calls `put(key, value)` for all of an event's fields but its site.
void ForEachField(const log::Event& event, const SiteNamer& namer, const auto& put) {
  const bool returned = HasReturned(event);
  put("sequence", event.sequence);
  put("time", TimeText(event.start_ns));
  put("kind", KindOf(event.op));
  put("api", namer.heap().Text(event.api));
  put("status", returned ? Json(event.status) : Json());
  put("error",
      returned && event.status != 0 ? Json(ErrorName(event.vendor, event.status)) : Json());
  put("duration_ns",
      returned ? Json(event.end_ns - std::min(event.end_ns, event.start_ns)) : Json());
  put("thread", event.thread);
  put("device", IndexOrNull(event.device));
  put("stream", NonZeroOrNull(event.stream));
  if (event.stream_type == log::StreamType::kLegacy) put("default_stream", "legacy");
  if (event.stream_type == log::StreamType::kPerThread) put("default_stream", "per-thread");
  if ((event.flags & log::kCaptured) != 0) put("captured", true);
  if ((event.flags & log::kFenced) != 0) put("fenced", true);
  if ((event.flags & log::kInjected) != 0) put("injected", true);
  if ((event.flags & log::kRefused) != 0) put("refused", true);
  if (IsLaunch(event.op)) put("launch", event.launch);
  if (event.op == Op::kLaunch) {
    put("kernel", TextOrNull(namer.KernelName(event.kernel)));
    put("grid", event.grid);
    put("block", event.block);
    put("shared_bytes", event.bytes);
  } else {
    if (event.bytes != 0 || event.op == Op::kAlloc) put("bytes", event.bytes);
    if (event.memory != log::Memory::kNone) put("memory", NameOf(event.memory));
    if (event.address != 0) put("address", Hex(event.address));
    if (event.source != 0) put("source", Hex(event.source));
  }
  if (const std::optional<log::EventLabel> label = namer.labels().Of(event)) {
    put("label", label->text);
    put("label_inferred", label->inferred);
  }
}

void AddSiteFields(Json& json, const log::Event& event, SiteNamer& namer) {
  json["site"] = SiteJson(event.site, event.flags, event.kernel, namer);
  if (const std::optional<diagnose::Layer> layer = diagnose::LayerOf(namer.heap(), event.site)) {
    json["layer"] = (event.flags & log::kSeveralLayers) == 0 ? Json(layer->path) : Json();
    json["layer_type"] = layer->type;
  }
  if (const std::optional<log::Site> forward = ForwardSite(event, namer.heap())) {
    json["forward_site"] = SiteJson(*forward, 0, log::kNone, namer);
  }
}

bool NeedsNoEscape(std::string_view text) {
  return std::ranges::all_of(text,
                             [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; });
}

// As `out += Dump(value)`, without the cost of setting up a serialiser for a common value.
void AppendDump(std::string& out, const Json& value) {
  const auto* text = value.get_ptr<const std::string*>();
  if (text != nullptr && NeedsNoEscape(*text)) {
    out.append("\"").append(*text).append("\"");
  } else if (value.is_number_unsigned()) {
    AppendTo(out, value.get<uint64_t>());
  } else if (value.is_number_integer()) {
    AppendTo(out, value.get<int64_t>());
  } else if (value.is_null()) {
    out += "null";
  } else if (value.is_array() && !value.empty()) {
    for (const Json& item : value) {
      out += &item == &value.front() ? '[' : ',';
      AppendDump(out, item);
    }
    out += ']';
  } else {
    out += Dump(value);
  }
}

}  // namespace

Json SiteJson(log::Site site, uint16_t flags, log::Ref kernel, SiteNamer& namer) {
  const auto python = namer.heap().Python(site.python);
  const auto& native = namer.Native(site.native);
  const auto python_frame = [](const PythonFrame& frame) -> Json {
    Json json = {{"function", frame.function}, {"file", frame.file}, {"line", frame.line}};
    if (frame.cell != 0) json.update({{"cell", frame.cell}, {"source", frame.source}});
    return json;
  };
  return {{"summary", namer.Place(site, flags, kernel)},
          {"python", ArrayOf(python.frames, python_frame)},
          {"native", ArrayOf(native.frames, FrameJson)},
          {"python_inferred", (flags & log::kPythonInferred) != 0},
          {"truncated", python.truncated || native.truncated}};
}

Json BlockJson(const log::Freed& where, SiteNamer& namer) {
  const log::Allocation& block = where.block;
  if (block.address == 0) return nullptr;
  return {{"address", Hex(block.address)},
          {"bytes", block.bytes},
          {"memory", NameOf(block.memory)},
          {"device", IndexOrNull(block.device)},
          {"fenced", (block.flags & log::kFenced) != 0},
          {"allocated_at", SiteJson(block.site, block.flags, log::kNone, namer)},
          {"freed_at",
           where.sequence != 0 ? SiteJson(where.site, where.flags, log::kNone, namer) : Json()}};
}

Json EventJson(const log::Event& event, SiteNamer& namer) {
  Json json;
  ForEachField(event, namer,
               [&](std::string_view key, Json value) { json[key] = std::move(value); });
  AddSiteFields(json, event, namer);
  return json;
}

std::string_view EventJsonWriter::LineOf(const log::Event& event) {
  if (site_bytes_ > kSiteCacheBytes) {
    sites_.clear();
    site_bytes_ = 0;
  }
  std::string& site = sites_[KeyOf(event.site, event.flags, event.kernel)];
  if (site.empty()) {
    Json fields;
    AddSiteFields(fields, event, namer_);
    site = Dump(fields).substr(1);
    site.back() = ',';
    site_bytes_ += site.size();
  }
  line_ = '{';
  ForEachField(event, namer_, [this](std::string_view key, const Json& value) {
    line_.append("\"").append(key).append("\":");
    AppendDump(line_, value);
    line_ += ',';
  });
  return line_.append(site).append(process_).append("\n");
}

Json ProcessJson(const log::Identity& process) {
  return {{"pid", process.pid}, {"rank", IndexOrNull(process.rank)}, {"host", process.host}};
}

Json ProcessJson(const log::Snapshot& log) { return ProcessJson(log::IdentityOf(log)); }

std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace);
}

}  // namespace gpuguard::render

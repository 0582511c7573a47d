#include "analysis/render/trace.h"

#include <algorithm>
#include <map>

#include "analysis/diagnose/diagnose.h"
#include "analysis/render/call_roles.h"
#include "analysis/render/event_text.h"
#include "analysis/render/label_spans.h"
#include "analysis/render/layer_text.h"
#include "analysis/render/memory_text.h"
#include "analysis/render/text.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

constexpr size_t kTracedSites = 8;
constexpr size_t kLongestVerdict = 16 << 10;

}  // namespace

class TraceWriter::Process {
 public:
  Process(TraceWriter& trace, const log::Snapshot& log, SiteNamer& namer)
      : trace_(trace),
        log_(log),
        namer_(namer),
        findings_(diagnose::Diagnose(log)),
        roles_(log, findings_),
        pid_(log.header.pid > 0 && trace.pids_.insert(log.header.pid).second ? log.header.pid
                                                                             : trace.spare_id_++) {}

  void WriteName();
  void WriteCall(const log::Event& call);
  void WriteLabels(std::span<const log::Event> events);
  void WriteFindings();
  void WriteMemory();

 private:
  struct Track {
    int64_t id = 0;
    uint64_t busy_until = 0;
  };
  // Destroying JSON may allocate.
  struct Names {  // NOLINT(bugprone-exception-escape)
    std::string work;
    Json arguments;
  };

  Json Record(std::string_view phase, std::string_view name, int64_t track, uint64_t ns) const;
  Json Slice(std::string_view name, Track& track, uint64_t start_ns, uint64_t end_ns) const;
  Track& TrackNamed(const std::string& name, int64_t id = 0);
  const Names& NamesOf(const log::Event& call);
  Json Arguments(const log::Event& call);
  void WriteCounter(const std::string& name, std::span<const uint64_t> floors, uint64_t now,
                    const log::UsageHeader& usage);

  TraceWriter& trace_;
  const log::Snapshot& log_;
  SiteNamer& namer_;
  const std::vector<diagnose::Finding> findings_;
  const CallRoles roles_;
  const int64_t pid_;
  std::map<std::string, Track> tracks_;
  std::map<std::pair<log::Ref, SiteKey>, Names> names_;
};

Json TraceWriter::Process::Record(std::string_view phase, std::string_view name, int64_t track,
                                  uint64_t ns) const {
  return {{"ph", phase},
          {"name", name},
          {"pid", pid_},
          {"tid", track},
          {"ts", static_cast<double>(ns - std::min(ns, trace_.origin_ns_)) / 1000}};
}

// A track's slices may not overlap, which they would after the clock was set back.
Json TraceWriter::Process::Slice(std::string_view name, Track& track, uint64_t start_ns,
                                 uint64_t end_ns) const {
  const uint64_t start = std::max(start_ns, track.busy_until);
  track.busy_until = std::max(start, end_ns);
  Json slice = Record("X", name, track.id, start);
  slice["dur"] = static_cast<double>(track.busy_until - start) / 1000;
  return slice;
}

TraceWriter::Process::Track& TraceWriter::Process::TrackNamed(const std::string& name, int64_t id) {
  const auto [entry, fresh] = tracks_.try_emplace(name);
  if (fresh) {
    entry->second.id = id != 0 ? id : trace_.spare_id_++;
    Json record = Record("M", "thread_name", entry->second.id, 0);
    record["args"] = {{"name", name}};
    trace_.Emit(record);
  }
  return entry->second;
}

void TraceWriter::Process::WriteName() {
  Json record = Record("M", "process_name", pid_, 0);
  record["args"] = {{"name", ProcessText(log_)}};
  trace_.Emit(record);
}

const TraceWriter::Process::Names& TraceWriter::Process::NamesOf(const log::Event& call) {
  const auto [entry, fresh] =
      names_.try_emplace({call.api, KeyOf(call.site, call.flags, call.kernel)});
  Names& names = entry->second;
  if (!fresh) return names;
  names.work = WorkName(call, namer_, kVerdictNameWidth);
  names.arguments["api"] = Printable(log_.heap.Text(call.api));
  if (call.op == Op::kLaunch) names.arguments["kernel"] = WorkName(call, namer_, 400);
  const std::vector<SiteLine> lines = namer_.Lines(call, FramesToShow(3));
  names.arguments["site"] = lines[0].Text();
  for (size_t i = 1; i < lines.size(); ++i) names.arguments[Cat("caller_", i)] = lines[i].Text();
  if (std::string layer = LayerName(call, log_.heap); !layer.empty())
    names.arguments["layer"] = layer;
  if (const std::optional<log::Site> forward = ForwardSite(call, log_.heap)) {
    names.arguments["forward_site"] = namer_.Place(*forward, 0);
  }
  return names;
}

Json TraceWriter::Process::Arguments(const log::Event& call) {
  Json json = NamesOf(call).arguments;
  json["sequence"] = call.sequence;
  json["facts"] = Join(CallFacts(call), ", ");
  json["result"] = ResultText(call);
  if (const auto label = namer_.labels().Of(call)) {
    json["label"] = Cat(Printable(label->text), label->inferred ? " (inferred)" : "");
  }
  if (const std::string_view role = RoleText(roles_.Of(call), call); !role.empty()) {
    json["role"] = role;
  }
  return json;
}

void TraceWriter::Process::WriteCall(const log::Event& call) {
  const std::string& name = NamesOf(call).work;
  Track& thread = TrackNamed(Cat("CPU thread ", call.thread), call.thread);
  const uint64_t start = std::max(call.start_ns, thread.busy_until);
  Json slice = HasReturned(call) ? Slice(name, thread, start, call.end_ns)
                                 : Record("B", name, thread.id, start);
  slice["cat"] = KindOf(call.op);
  const bool queued =
      IsWork(call.op) && call.stream != 0 && (call.flags & (log::kCaptured | log::kNoSuspect)) == 0;
  if (queued) slice.update({{"bind_id", ++trace_.flows_}, {"flow_out", true}});
  slice["args"] = Arguments(call);
  trace_.Emit(slice);
  if (!queued) return;

  Json mark = Record("X", name, TrackNamed("Submitted to " + LaneName(call)).id, start);
  mark.update({{"dur", 0}, {"cat", "submitted"}, {"bind_id", trace_.flows_}, {"flow_in", true}});
  mark["args"] = {{"sequence", call.sequence}};
  if (slice["args"].contains("role")) mark["args"]["role"] = slice["args"]["role"];
  trace_.Emit(mark);
}

// From all the calls in that range: those that a filter has left out may have had other labels.
void TraceWriter::Process::WriteLabels(std::span<const log::Event> events) {
  if (events.empty()) return;
  const auto& all = log_.events;
  const auto first =
      std::ranges::lower_bound(all, events.front().sequence, {}, &log::Event::sequence);
  const auto end = std::ranges::upper_bound(all, events.back().sequence, {}, &log::Event::sequence);
  for (const LabelSpan& span : LabelSpans({first, end}, namer_.labels())) {
    Track& track = TrackNamed(Cat("Labels of thread ", span.thread));
    Json slice = Slice(span.text, track, span.start_ns, span.end_ns);
    slice["cat"] = "label";
    trace_.Emit(slice);
  }
}

void TraceWriter::Process::WriteFindings() {
  for (const diagnose::Finding& finding : findings_) {
    const Document verdict = FindingDocument(finding, log_, namer_, Length::kFull);
    Json record =
        Record("i", verdict.lines.at(0).Text(), TrackNamed("Findings").id, KnownUntil(finding));
    record.update({{"s", "t"}, {"cat", "finding"}});
    record["args"] = {{"verdict", Shorten(verdict.Text(), kLongestVerdict)}};
    trace_.Emit(record);
  }
}

void TraceWriter::Process::WriteCounter(const std::string& name, std::span<const uint64_t> floors,
                                        uint64_t now, const log::UsageHeader& usage) {
  for (size_t i = 0; i <= floors.size(); ++i) {
    const bool last = i == floors.size();
    Json record = Record("C", name, pid_, last ? log_.header.last_ns : usage.starts[i].ns);
    record["args"] = {{"bytes", last ? now : floors[i]}};
    trace_.Emit(record);
  }
}

void TraceWriter::Process::WriteMemory() {
  const auto usage = log::ReadUsage(log_);
  if (!usage) return;
  for (const diagnose::PlaceHoldings& place : diagnose::FindHoldings(*usage, log_)) {
    const std::vector<SiteRow> rows = LargestRows(RowsOf(place, namer_), kTracedSites);
    std::vector<uint64_t> sum(usage->header.stretches);
    for (const SiteRow& row : rows) {
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += row.floors[i];
    }
    const std::string title = PlaceTitle(place.total);
    WriteCounter(title + ": held at least", sum, place.total.held.bytes, usage->header);
    for (const SiteRow& row : rows) {
      const bool mixed = row.holding == log::Holding::kNone;
      WriteCounter(Cat(title, ": ", row.site, mixed ? "" : Cat(", ", NameOf(row.holding))),
                   row.floors, row.held.bytes, usage->header);
    }
  }
}

void TraceWriter::Emit(const Json& event) {
  write_(std::exchange(begun_, true) ? ",\n" : "{\"traceEvents\":[\n");
  write_(Dump(event));
}

void TraceWriter::Add(const log::Snapshot& log, std::span<const log::Event> events,
                      SiteNamer& namer) {
  Process process(*this, log, namer);
  process.WriteName();
  process.WriteFindings();
  for (const log::Event& call : events) process.WriteCall(call);
  process.WriteLabels(events);
  process.WriteMemory();
}

bool TraceWriter::Finish() {
  if (!begun_) return false;
  const Json about = {{"origin", TimeText(origin_ns_)},
                      {"times", "when calls were made on the CPU, not when work ran on the GPU"}};
  write_(Cat("\n],\"displayTimeUnit\":\"ns\",\"metadata\":", Dump(about), "}\n"));
  return true;
}

}  // namespace gpuguard::render

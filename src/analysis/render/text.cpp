#include "analysis/render/text.h"

#include <algorithm>
#include <utility>

#include "analysis/diagnose/diagnose.h"
#include "analysis/render/argument_text.h"
#include "analysis/render/event_text.h"
#include "analysis/render/finding_writer.h"
#include "analysis/render/layer_text.h"
#include "analysis/render/live_text.h"
#include "analysis/render/suspect_list.h"
#include "base/status.h"

namespace gpuguard::render {

using diagnose::Suspect;

constexpr size_t kDetailedSuspects = 4;
constexpr size_t kLeadingSuspects = 3;
constexpr size_t kVerdictTensors = 4;

void FindingWriter::Headline(Style style, int device, std::string_view text) {
  lines.push_back({.kind = Line::Kind::kHeadline,
                   .style = style,
                   .text = Cat(text, device >= 0 ? Cat(" on GPU ", device) : ""),
                   .aside = ProcessText(log_)});
}

void FindingWriter::ErrorHeadline(const log::Event& event, std::string_view detail) {
  const Error* error = FindError(event.vendor, event.status);
  Headline(Style::kFailure, event.device,
           Cat(error != nullptr ? error->description : "failure", " (",
               ErrorName(event.vendor, event.status), ')', detail));
}

size_t FindingWriter::NameWidth() const { return full_ ? 200 : kVerdictNameWidth; }

std::string FindingWriter::Name(const log::Event& event) const {
  return WorkName(event, namer_, NameWidth());
}

std::string FindingWriter::Place(const log::Event& event) {
  return PlaceInModel(event, namer_) + During(event, namer_.labels());
}

void FindingWriter::Frames(std::string_view label, const log::Event& event) {
  // Where the forward op is known, the call to backward() says little.
  const size_t brief = event.site.python < log::kFirstRef ? 3
                       : (event.flags & log::kPythonInferred) != 0 && ForwardSite(event, log_.heap)
                           ? 1
                           : 4;
  for (const SiteLine& line : namer_.Lines(event, FramesToShow(full_ ? 16 : brief))) {
    Field(std::exchange(label, ""), line.Text()).aside = line.source;
  }
}

void FindingWriter::Layer(const log::Event& event) {
  const std::string layer = LayerText(event, log_.heap);
  if (const std::optional<log::Site> forward = ForwardSite(event, log_.heap)) {
    if (!layer.empty()) Field("in backward", "of ", layer);
    Frames("forward at", {.site = *forward});
  } else if (!layer.empty()) {
    const bool again = log_.heap.Origin(event.site.python).recomputed != 0;
    Field("in layer", layer, again ? ", recomputed in backward" : "");
  }
}

void FindingWriter::Label(const log::Event& event, std::string_view remark) {
  if (const std::optional<log::EventLabel> label = namer_.labels().Of(event)) {
    Field("during", LabelText(*label), remark);
  }
}

void FindingWriter::Site(std::string_view label, const log::Event& event, size_t depth) {
  const size_t first = lines.size();
  Frames(label, event);
  lines[first].depth = depth;
  Layer(event);
  Label(event, "");
}

void FindingWriter::Work(Style style, std::string_view lead, const Suspect& suspect) {
  const log::Unfinished& calls = suspect.calls;
  const log::Event& event = calls.shown;
  std::vector<std::string> facts;
  if (event.op == Op::kLaunch) {
    const bool first = event.launch == calls.first_launch;
    facts.push_back(Cat(calls.count == 1 ? ""
                        : first          ? "at first "
                                         : Cat("in launch ", event.launch, ' '),
                        ShapeText(event)));
  }
  if (!IsLaunch(event.op) && event.bytes != 0) facts.push_back(HumanBytes(event.bytes));
  if (std::string stream = StreamText(event); !stream.empty()) facts.push_back(std::move(stream));
  if (calls.nodes != 0) facts.push_back(Cat("node ", calls.node, " of ", calls.nodes));
  if (event.launch != 0) {
    facts.push_back(calls.first_launch == calls.last_launch
                        ? Cat("launch ", event.launch)
                        : Cat("launches ", calls.first_launch, " to ", calls.last_launch));
  }
  lines.push_back({.style = style,
                   .depth = 1,
                   .text = Cat(lead, SuspectName(calls, namer_, NameWidth()), Repeats(calls.count)),
                   .aside = Join(facts, ", ")});
  if (calls.nodes == 0) {
    Frames(IsLaunch(event.op) ? "launched at" : "called at", event);
    Layer(event);
  } else {
    const bool known = (calls.node_flags & log::kSiteIsInstantiation) == 0;
    Frames(known ? "captured at" : "in graph of", event);
    Layer(event);
    Frames("replayed at", {.site = calls.replay, .flags = calls.replay_flags});
  }
  // Its repeats may have had other labels.
  Label(event, calls.first_launch != calls.last_launch ? Cat(", for launch ", event.launch)
               : calls.count != 1                      ? ", for one of them"
                                                       : "");
  if (const std::string all = full_ ? ArgumentsText(suspect, log_.heap) : ""; !all.empty()) {
    Field("arguments", all);
  }
  for (size_t i = 0; i < (full_ ? suspect.hints.size() : suspect.telling_hints); ++i) {
    Detail(HintText(suspect.hints[i], suspect, namer_));
  }
  const size_t tensors = full_ ? SIZE_MAX : style == Style::kHeading ? kVerdictTensors : 0;
  for (size_t i = 0; i < std::min(tensors, suspect.tensors.size()); ++i) {
    Detail(HintText(suspect.tensors[i], suspect, namer_));
  }
}

void FindingWriter::Suspects(const std::vector<Suspect>& suspects) {
  size_t detailed = suspects.size();
  if (!full_ && detailed > kDetailedSuspects) {
    const auto plain = std::ranges::find(suspects, 0, &Suspect::weight);
    detailed = std::min<size_t>(plain - suspects.begin(), kLeadingSuspects);
  }
  for (size_t i = 0; i < detailed; ++i) {
    Work(Style::kSuspect, Cat(i + 1, ". "), suspects[i]);
    Field("because", Join(suspects[i].evidence, "; "));
  }
  if (detailed == suspects.size()) return;
  Item(detailed != 0 ? "The other " : "No hint sets any of the ", suspects.size() - detailed,
       detailed != 0 ? ", oldest first:" : " apart. Oldest first:");
  Append(SuspectsByLine(std::span(suspects).subspan(detailed), namer_));
}

Document FindingWriter::Finish() {
  if (!full_ && !log_.path.empty()) {
    Item("Full report: gpuguard report ", Printable(ShellQuote(log_.path)));
  }
  Append(next_steps_);
  return {std::move(lines)};
}

std::string ProcessText(const log::Identity& process) {
  return Cat(process.rank >= 0 ? Cat("rank ", process.rank, ", ") : "", "host ",
             Printable(process.host), ", pid ", process.pid);
}

std::string ProcessText(const log::Snapshot& log) { return ProcessText(log::IdentityOf(log)); }

Document FindingDocument(const diagnose::Finding& finding, const log::Snapshot& log,
                         SiteNamer& namer, Length length) {
  FindingWriter out(log, namer, length);
  std::visit([&out](const auto& which) { Write(out, which); }, finding);
  return out.Finish();
}

std::string FindingText(const diagnose::Finding& finding, const log::Snapshot& log,
                        SiteNamer& namer, Length length) {
  return FindingDocument(finding, log, namer, length).Text();
}

std::vector<std::string> NotesOn(const log::Snapshot& log, const SiteNamer& namer) {
  std::vector<std::string> notes = diagnose::Notices(log);
  std::ranges::move(namer.StaleFiles(), std::back_inserter(notes));
  return notes;
}

}  // namespace gpuguard::render

#include "analysis/render/one_line.h"

#include <algorithm>
#include <variant>
#include <vector>

#include "analysis/diagnose/narrowing.h"
#include "analysis/diagnose/ranking.h"
#include "analysis/diagnose/summary.h"
#include "analysis/render/json.h"
#include "analysis/render/layer_text.h"
#include "analysis/render/live_text.h"
#include "analysis/render/suspect_list.h"
#include "analysis/render/text.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

constexpr size_t kLongestJsonLine = 32'000;
constexpr size_t kMostNamedInBlame = 3;

std::string PlaceAndLabel(const log::Event& event, SiteNamer& namer) {
  return Shorten(PlaceInModel(event, namer) + During(event, namer.labels()), 160);
}

std::string SuspectsInBrief(const std::vector<diagnose::Suspect>& suspects, SiteNamer& namer) {
  const auto named = [&](const diagnose::Suspect& suspect) {
    return Cat(SuspectName(suspect.calls, namer, 40), " at ",
               Shorten(std::string(BaseName(TellingLine(suspect.calls.shown, namer).place)), 40));
  };
  const size_t hinted = diagnose::CountHinted(suspects);
  if (suspects.size() > kMostNamedInBlame && hinted == 0) {
    return Cat(suspects.size(), " suspects, from ", named(suspects.front()), " to ",
               named(suspects.back()));
  }
  const size_t shown =
      suspects.size() > kMostNamedInBlame ? std::min(hinted, kMostNamedInBlame) : suspects.size();
  std::vector<std::string> names;
  for (size_t i = 0; i < shown; ++i) names.push_back(named(suspects[i]));
  return Cat(suspects.size(), " suspects", shown < suspects.size() ? ", likeliest first: " : ": ",
             Join(names, ", "), shown < suspects.size() ? ", ..." : "");
}

std::string MessageOf(const diagnose::Finding& finding, const log::Snapshot& log,
                      SiteNamer& namer) {
  const std::string headline = FindingDocument(finding, log, namer, Length::kVerdict).lines[0].text;
  if (const auto* fault = std::get_if<diagnose::FaultFinding>(&finding)) {
    return Cat(headline, ": ", BlameText(*fault, namer));
  }
  const log::Event subject = diagnose::Summarise(finding).subject;
  return subject.site != log::Site() ? Cat(headline, ", at ", PlaceAndLabel(subject, namer))
                                     : headline;
}

Json RecordJson(const diagnose::Finding& finding, const log::Snapshot& log, SiteNamer& namer) {
  Json json = {{"source", "gpuguard"}, {"message", MessageOf(finding, log, namer)}};
  json.update(ProcessJson(log));
  json["log"] = TextOrNull(log.path);
  json.update(FindingJson(finding, log, namer));
  return json;
}

// Leaves `kept` frames in each site's stack of this name.
void CutStacks(Json& json, const char* stack, size_t kept) {
  if (!json.is_structured()) return;
  if (json.contains("truncated") && json.contains(stack) && json[stack].size() > kept) {
    json[stack].get_ref<Json::array_t&>().resize(kept);
    json["truncated"] = true;
  }
  for (Json& part : json) CutStacks(part, stack, kept);
}

}  // namespace

std::string BlameText(const diagnose::FaultFinding& fault, SiteNamer& namer) {
  if (fault.hardware) return "a hardware error, for which no kernel is to blame";
  const std::vector<diagnose::Suspect>& suspects = fault.suspects;
  if (suspects.empty()) return "no suspect";
  const bool kernel_certain = fault.kernel_proof != diagnose::Proof::kNone;
  const auto named = diagnose::NamedByAssert(fault, namer.heap());
  if (!kernel_certain && named.empty() && diagnose::SingledOut(suspects) == nullptr) {
    return SuspectsInBrief(suspects, namer);
  }
  const log::Unfinished& calls = suspects[0].calls;
  std::string text = kernel_certain   ? "faulting kernel "
                     : !named.empty() ? "not certain, but the assert's function has the name of "
                     : suspects.size() == 1
                         ? "not certain, but the only suspect is "
                         : Cat("the likeliest of ", suspects.size(), " suspects is ");
  text += SuspectName(calls, namer, 70);
  if (kernel_certain && !fault.gpu.site.empty() && !fault.gpu.site[0].file.empty()) {
    const log::KernelFrame& frame = fault.gpu.site[0];
    text += Cat(" (", Shorten(Printable(BaseName(frame.file)), 40), ':', frame.line, ')');
  }
  const auto is_beside_first = [&](const diagnose::Suspect& one) {
    return PlaceAndLabel(one.calls.shown, namer) == PlaceAndLabel(calls.shown, namer);
  };
  const bool one_site =
      kernel_certain ? fault.caveats.empty() && std::ranges::all_of(suspects, is_beside_first)
                     : std::ranges::all_of(named, is_beside_first);
  return Cat(text, one_site ? ", " : ", perhaps as ",
             calls.nodes != 0                         ? "put in a graph"
             : ForwardSite(calls.shown, namer.heap()) ? "launched for the op"
             : IsLaunch(calls.shown.op)               ? "launched"
                                                      : "called",
             " at ", PlaceAndLabel(calls.shown, namer));
}

std::string FindingRecord(const diagnose::Finding& finding, const log::Snapshot& log,
                          SiteNamer& namer) {
  return Dump(RecordJson(finding, log, namer));
}

std::string FindingLine(const diagnose::Finding& finding, const log::Snapshot& log,
                        SiteNamer& namer) {
  Json json = RecordJson(finding, log, namer);
  std::string line = Dump(json);
  for (const auto& [stack, kept] : {std::pair("native", 0), {"python", 4}, {"python", 0}}) {
    if (line.size() <= kLongestJsonLine) return line;
    CutStacks(json, stack, kept);
    line = Dump(json);
  }
  size_t size = line.size();
  size_t omitted = 0;
  for (Json& suspects = json["suspects"]; size > kLongestJsonLine && suspects.size() > 1;
       ++omitted) {
    size -= Dump(suspects.back()).size();
    suspects.erase(suspects.size() - 1);
  }
  if (omitted != 0) json["omitted_suspects"] = omitted;
  return Dump(json);
}

}  // namespace gpuguard::render

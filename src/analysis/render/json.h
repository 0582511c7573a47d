#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <span>
#include <string>

#include "analysis/diagnose/findings.h"
#include "analysis/diagnose/job.h"
#include "analysis/render/sites.h"
#include "log/identity.h"
#include "log/reader.h"

namespace gpuguard::render {

using Json = nlohmann::ordered_json;

inline Json TextOrNull(std::string_view text) { return text.empty() ? Json() : Json(text); }
inline Json IndexOrNull(int index) { return index < 0 ? Json() : Json(index); }
inline Json NonZeroOrNull(uint64_t number) { return number == 0 ? Json() : Json(number); }
// An array of what `convert` makes of each item.
Json ArrayOf(const auto& items, const auto& convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

// The arguments are those of SiteNamer::Lines.
Json SiteJson(log::Site site, uint16_t flags, log::Ref kernel, SiteNamer& namer);
Json BlockJson(const log::Freed& where, SiteNamer& namer);
Json CacheJson(const log::TensorCache& cache);
Json LibraryJson(log::Ref library, const log::Snapshot& log);
Json SuspectsJson(const std::vector<diagnose::Suspect>& suspects, SiteNamer& namer);
Json GpuEvidenceJson(const diagnose::GpuEvidence& gpu);
Json EventJson(const log::Event& event, SiteNamer& namer);

// The fields that these two kinds have of their own. FindingJson adds those that all kinds share.
Json ToJson(const diagnose::FaultFinding& fault, const log::Snapshot& log, SiteNamer& namer);
Json ToJson(const diagnose::UnfinishedFinding& finding, const log::Snapshot& log, SiteNamer& namer);
Json FindingJson(const diagnose::Finding& finding, const log::Snapshot& log, SiteNamer& namer);
// One of the `processes` of `gpuguard report --json`, and one of its `runs`.
Json WholeProcessJson(const log::Snapshot& log, std::span<const diagnose::Finding> findings,
                      const diagnose::Member& member, SiteNamer& namer);
Json JobJson(const diagnose::Job& job);
// What `gpuguard memory` adds to ProcessJson.
Json MemoryJson(const log::Usage& usage, const log::Snapshot& log, SiteNamer& namer);
// The pid, rank and host.
Json ProcessJson(const log::Identity& process);
Json ProcessJson(const log::Snapshot& log);

// Pure ASCII, so safe on a terminal; bytes that are not UTF-8 become U+FFFD.
std::string Dump(const Json& json, int indent = -1);

// The lines of `gpuguard events --json`: EventJson and ProcessJson together, as Dump gives them.
// It builds no tree, and serialises each site once.
class EventJsonWriter {
 public:
  EventJsonWriter(const log::Snapshot& log, SiteNamer& namer)
      : namer_(namer), process_(Dump(ProcessJson(log)).substr(1)) {}

  // With its newline. Valid until the next call.
  std::string_view LineOf(const log::Event& event);

 private:
  SiteNamer& namer_;
  std::string process_;  // Without its opening brace.
  std::map<SiteKey, std::string> sites_;
  size_t site_bytes_ = 0;
  std::string line_;
};

}  // namespace gpuguard::render

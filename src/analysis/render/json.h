#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "analysis/diagnose/findings.h"
#include "analysis/render/sites.h"
#include "log/identity.h"
#include "log/reader.h"

namespace gpuguard::render {

using Json = nlohmann::ordered_json;

inline Json TextOrNull(std::string_view text) { return text.empty() ? Json() : Json(text); }
inline Json IndexOrNull(int index) { return index < 0 ? Json() : Json(index); }

// The arguments are those of SiteNamer::Lines.
Json SiteJson(log::Site site, uint16_t flags, log::Ref kernel, SiteNamer& namer);
Json BlockJson(const log::Freed& where, SiteNamer& namer);
Json LibraryJson(log::Ref library, const log::HeapView& heap);
Json SuspectsJson(const std::vector<diagnose::Suspect>& suspects, SiteNamer& namer);
Json EventJson(const log::Event& event, SiteNamer& namer);

// What each kind has of its own. FindingJson adds what all have.
Json ToJson(const diagnose::FaultFinding& fault, const log::Snapshot& log, SiteNamer& namer);
Json ToJson(const diagnose::HangFinding& hang, const log::Snapshot& log, SiteNamer& namer);
Json ToJson(const diagnose::LeakFinding& leak, const log::Snapshot& log, SiteNamer& namer);
Json ToJson(const diagnose::MisuseFinding& finding, const log::Snapshot& log, SiteNamer& namer);
Json ToJson(const diagnose::OomFinding& finding, const log::Snapshot& log, SiteNamer& namer);
Json ToJson(const diagnose::CheckFinding& finding, const log::Snapshot& log, SiteNamer& namer);
Json ToJson(const diagnose::UnfinishedFinding& finding, const log::Snapshot& log, SiteNamer& namer);
Json FindingJson(const diagnose::Finding& finding, const log::Snapshot& log, SiteNamer& namer);
// What `gpuguard memory` adds to ProcessJson.
Json MemoryJson(const log::Usage& usage, const log::Snapshot& log, SiteNamer& namer);
// The changes of settings, and the labels that are open.
Json LiveJson(const log::Snapshot& log, const log::Labels& labels);
// The pid, rank and host.
Json ProcessJson(const log::Identity& process);
Json ProcessJson(const log::Snapshot& log);

// Pure ASCII, so safe on a terminal; bytes that are not UTF-8 become U+FFFD.
std::string Dump(const Json& json, int indent = -1);

}  // namespace gpuguard::render

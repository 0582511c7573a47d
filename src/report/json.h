#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "diagnose/findings.h"
#include "log/reader.h"
#include "report/sites.h"

namespace gpuguard::report {

using Json = nlohmann::ordered_json;

Json EventJson(const log::Event& event, SiteNamer& namer);
Json FindingJson(const diagnose::Finding& finding, const log::Snapshot& log, SiteNamer& namer);
// The pid, rank and host.
Json ProcessJson(const log::Snapshot& log);

// Pure ASCII, so safe on a terminal; bytes that are not UTF-8 become U+FFFD.
std::string Dump(const Json& json, int indent = -1);

}  // namespace gpuguard::report

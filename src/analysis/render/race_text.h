#pragma once

#include <string>
#include <string_view>

#include "analysis/render/finding_writer.h"

namespace gpuguard::render {

// Stable, for scripts: what kind of race it is, and "read", "write" or nothing.
std::string_view CauseOfRace(const log::Violation& race);
std::string_view NameOfAccess(log::Access access);
// The wait or the record_stream that is missing.
std::string RemedyOfRace(const log::Violation& race, SiteNamer& namer);

void WriteRace(FindingWriter& out, const diagnose::CheckFinding& finding);

}  // namespace gpuguard::render

#pragma once

#include <string>

#include "analysis/diagnose/findings.h"
#include "analysis/render/sites.h"
#include "log/reader.h"

namespace gpuguard::render {

// The settings that would name the faulting kernel on the next run, as NAME=value words that need
// no quotes; empty if it is named already, or none would.
std::string SettlingSettings(const diagnose::FaultFinding& fault, const log::Snapshot& log,
                             const SiteNamer& namer);

bool IsInGraph(const diagnose::Suspect& suspect);

}  // namespace gpuguard::render

#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/diagnose/findings.h"
#include "analysis/render/document.h"
#include "analysis/render/sites.h"

namespace gpuguard::render {

// The kernel's short name, or what else the work is.
std::string SuspectName(const log::Unfinished& calls, const SiteNamer& namer, size_t limit);

// A training step leaves dozens of suspects. These lines group them by the user's source line, and
// pack several names to a line if that is needed to fit one screen.
Document SuspectsByLine(std::span<const diagnose::Suspect> suspects, SiteNamer& namer);

}  // namespace gpuguard::render

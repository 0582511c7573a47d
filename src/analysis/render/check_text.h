#pragma once

#include <string>

#include "analysis/diagnose/findings.h"
#include "analysis/render/sites.h"
#include "log/violation.h"

// The phrases that the text and the JSON of the checks' findings share. All are printable.
namespace gpuguard::render {

// "argument 2 (float*) is null", "destination runs 4 bytes past..."
std::string ProblemText(const log::Violation& violation, SiteNamer& namer);
// One line for an argument that was not refused.
std::string WarningText(const log::Violation& violation, SiteNamer& namer);
// "The allocation at a.cu:9 failed..."
std::string IgnoredFailureText(const diagnose::FaultFinding& fault, SiteNamer& namer);

}  // namespace gpuguard::render

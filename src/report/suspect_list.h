#pragma once

#include <string>
#include <vector>

#include "diagnose/findings.h"
#include "report/sites.h"

namespace gpuguard::report {

// A training step leaves dozens of suspects. These lines group them by the user's source line, and
// get denser to keep them all on one screen for as long as they can.
std::vector<std::string> SuspectsByLine(const std::vector<diagnose::Suspect>& suspects,
                                        SiteNamer& namer);

}  // namespace gpuguard::report

#pragma once

#include <string>
#include <vector>

#include "analysis/diagnose/findings.h"
#include "log/reader.h"

// Sentences on why a verdict cannot be certain.
namespace gpuguard::diagnose {

// What the log may lack. `lost` counts the unfinished work that has left it.
std::vector<std::string> CaveatsAboutLog(uint64_t lost, const log::Snapshot& log);
// Adds the possible causes of the fault other than a recorded launch, and what keeps markers from
// telling its suspects apart.
void AddCaveats(FaultFinding& fault, const log::Snapshot& log);

}  // namespace gpuguard::diagnose

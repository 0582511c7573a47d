#pragma once

#include "analysis/diagnose/findings.h"
#include "log/reader.h"
#include "model/pointers.h"

namespace gpuguard::diagnose {

// Finds the unrecovered allocation failure that a fault may go back to. A suspect that got a null
// pointer after it becomes the first, unless stronger evidence is against another.
void TraceToIgnoredFailure(const log::Snapshot& log, FaultFinding& fault);

}  // namespace gpuguard::diagnose

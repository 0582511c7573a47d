#pragma once

#include "analysis/diagnose/findings.h"
#include "log/reader.h"

namespace gpuguard::diagnose {

// Whether the program may have gone on with the pointer that this failure left. A framework that
// handles its own failures does not, and the host would trip over a bad pinned pointer first.
bool LeavesBadPointer(const log::Oom& oom);

// Finds the unrecovered allocation failure that a fault may go back to. A suspect that got a null
// pointer after it becomes the first, unless stronger evidence is against another.
void TraceToIgnoredFailure(const log::Snapshot& log, FaultFinding& fault);

}  // namespace gpuguard::diagnose

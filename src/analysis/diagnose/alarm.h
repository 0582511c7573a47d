#pragma once

#include "analysis/diagnose/findings.h"
#include "analysis/diagnose/hints.h"

// Explains the address of a fault that the vendor has told.
namespace gpuguard::diagnose {

// Fills in what lies around the alarm's address. `log` must be of the moment of the alarm.
void Survey(log::Alarm& alarm, const log::Snapshot& log, const HostMemory& host);

// Adds the address's places to `finding`, and moves up the suspects that were given a pointer to
// one of them.
void ExplainAddress(FaultFinding& finding, const log::HeapView& heap);

}  // namespace gpuguard::diagnose

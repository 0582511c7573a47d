#pragma once

#include "analysis/diagnose/findings.h"

// Holds the suspects of a fault against what the GPU said of it.
namespace gpuguard::diagnose {

// Clears the suspects that the GPU's evidence rules out, and says whether that leaves one kernel.
// It comes before they are ranked. True if it cleared any.
bool Narrow(FaultFinding& fault, const log::Snapshot& log);

// Moves up the ranked suspects that the evidence points to without proof.
void FavourNamed(FaultFinding& fault, const log::HeapView& heap);

// The suspects whose kernel has the bare name that a failed assert gives. They are the first.
std::vector<Suspect> NamedByAssert(const FaultFinding& fault, const log::HeapView& heap);

}  // namespace gpuguard::diagnose

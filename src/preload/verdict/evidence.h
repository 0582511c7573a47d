#pragma once

#include "analysis/diagnose/hints.h"
#include "log/writer.h"

namespace gpuguard::preload {

diagnose::HostMemory ReadHostMemory();

// Stores the suspects of the first fault outside the ring, where no later call can erase them.
// The caller holds the session's lock.
void FreezeEvidence(log::Writer& writer, const log::Event& reporter, bool blind);

}  // namespace gpuguard::preload

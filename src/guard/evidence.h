#pragma once

#include "diagnose/clues.h"
#include "log/writer.h"

namespace gpuguard::guard {

diagnose::HostMemory ReadHostMemory();

// Stores the suspects of the first fault outside the ring, where no later call can erase them.
// The caller holds the session's lock.
void FreezeEvidence(log::Writer& writer, const log::Event& messenger, bool blind);

}  // namespace gpuguard::guard

#pragma once

#include "log/reader.h"
#include "log/writer.h"
#include "model/pointers.h"

namespace gpuguard::preload {

HostMemory ReadHostMemory();

// Stores the suspects of the first fault outside the ring, where no later call can erase them.
// `frozen` is the log as it was at the fault. It needs a large stack, and no lock.
void StoreEvidence(log::Writer& writer, log::Snapshot frozen);

}  // namespace gpuguard::preload

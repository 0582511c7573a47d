#pragma once

#include "tests/sim/driver/stream.h"

namespace gpuguard::sim {

void RecordEvent(CUevent handle, Stream& stream, unsigned flags);
void WaitForEvent(Stream& stream, CUevent handle, unsigned flags);

}  // namespace gpuguard::sim

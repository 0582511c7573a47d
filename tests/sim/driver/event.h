#pragma once

#include "tests/sim/driver/stream.h"

namespace gpuguard::sim {

void RecordEvent(CUevent handle, Stream& stream, unsigned flags);
void RecordEvent(CUevent handle, Context& context);
// For the event of a launch attribute: the first before the launch, the second after it. The event
// fires as soon as the kernel may start.
void CheckAttributeEvent(CUevent handle);
void RecordKernelStart(CUevent handle, Stream& stream);
// For a graph's node. An event that has been destroyed is skipped.
void RecordEventAt(CUevent handle, const Point& point);
Operation RecordOperation(CUevent handle);
// What a wait for it, outside a capture, waits for.
Point PointOf(CUevent handle);
void WaitForEvent(Stream& stream, CUevent handle, unsigned flags);

}  // namespace gpuguard::sim

// What the driver does between a kernel's fault and its error, as seen on an H200 with driver 580.
#pragma once

#include "tests/sim/model/kernel.h"
#include "tests/sim/model/queue.h"

namespace gpuguard::sim {

// A kernel whose code is at `entry` has ended so. Returns the code that halts the engine, or 0.
int EndKernel(const Engine& engine, const Kernel& kernel, const Launch& launch,
              const Outcome& outcome, uint64_t entry);

// Before the engine's error is first returned: asks the kernel driver, or prints the assert.
void InquireIntoFault(const Engine& engine);

// After a wait that has succeeded: a fault that a core dump has hidden so far shows from now on.
void RevealSwallowedFault(Engine& engine);

}  // namespace gpuguard::sim

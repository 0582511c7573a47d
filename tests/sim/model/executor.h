#pragma once

#include "tests/sim/model/kernel.h"
#include "tests/sim/model/twins.h"

namespace gpuguard::sim {

// Runs a twin's threads one after another, checking each access against the allocation table.
Outcome Execute(const Twin& twin, const TwinEntry& entry, std::span<const Parameter> parameters,
                const Launch& launch, const std::atomic<bool>& stop);

}  // namespace gpuguard::sim

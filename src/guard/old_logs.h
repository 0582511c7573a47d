#pragma once

#include <cstdint>

#include "log/file.h"

namespace gpuguard::guard {

// Applies GPUGUARD_KEEP to the folders that `own` lies in. Returns how many logs it removed.
size_t RemoveOldLogs(const log::File& own, uint64_t most_bytes, uint32_t world_size);

}  // namespace gpuguard::guard

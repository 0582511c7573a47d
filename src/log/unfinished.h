#pragma once

#include <span>

#include "log/format.h"

namespace gpuguard::log {

// Whether `event` is work that nothing has proved finished. `streams` is the whole table.
bool IsUnproved(const Event& event, std::span<const Stream> streams);

}  // namespace gpuguard::log

#pragma once

#include <span>

#include "log/image.h"

namespace gpuguard::log {

// Turns a log of format 1 into one of the present format, whatever is wrong with it. Only the
// command has this. Throws ReadError if not even its header is there.
Image MigrateFormat1(std::span<const char> log);

}  // namespace gpuguard::log

#pragma once

#include "log/reader.h"

namespace gpuguard::log {

// Holds the records of a log from outside against what a writer can have left, even one that was
// killed or is still at work. Removes those that cannot be, and adds to `log.damage`.
void FindDamage(Snapshot& log);

}  // namespace gpuguard::log

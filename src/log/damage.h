#pragma once

#include "log/reader.h"

namespace gpuguard::log {

std::string IsDamagedAt(SectionId id);
std::string HasGrownBy(uint64_t bytes);

// Holds the records of a log from outside against what a writer can have left, even one that was
// killed or is still at work. Removes those that cannot be, and adds to `log.damage`.
// This is also what gives it its heap.
void FindDamage(Snapshot& log);

}  // namespace gpuguard::log

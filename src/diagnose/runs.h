#pragma once

#include <span>
#include <vector>

#include "log/identity.h"

namespace gpuguard::diagnose {

// What a damaged log gives for a name.
inline constexpr std::string_view kLostText = "?";

// Indices of logs, oldest first.
using Run = std::vector<size_t>;

// Sorts logs into runs: one attempt of one job, or a process and the kin that lived beside it.
// The run that began first comes first.
std::vector<Run> GroupIntoRuns(std::span<const log::Identity> logs);

}  // namespace gpuguard::diagnose

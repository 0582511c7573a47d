#pragma once

#include <optional>
#include <span>
#include <vector>

#include "log/identity.h"

namespace gpuguard::log {

// What a damaged log gives for a name.
inline constexpr std::string_view kLostText = "?";

// Indices of logs, oldest first.
using Run = std::vector<size_t>;

// How many workers each node has, if only one number fits the world size and a worker that has
// these ranks.
std::optional<int32_t> WorkersPerNode(uint32_t world_size, int32_t node_rank, int32_t local_rank);
// Gives a rank to each worker that knew only its node and its place there, if its peers settle it.
void NumberWorkers(std::span<Identity> logs);

// Sorts logs into runs: one attempt of one job, or a process and the kin that lived beside it.
// The run that began first comes first.
std::vector<Run> GroupIntoRuns(std::span<const Identity> logs);

}  // namespace gpuguard::log

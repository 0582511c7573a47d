#pragma once

#include <string>
#include <vector>

#include "log/dump.h"
#include "log/reader.h"

namespace gpuguard::cli {

// Takes the core dumps out of `paths`, and puts in the logs of their processes. Those are sought
// among the other paths, beside each dump, and in the log folder. Returns the dumps that have none.
std::vector<log::Dump> JoinDumps(std::vector<std::string>& paths);

// Joins these logs with the dumps that the user's own settings have had written since the first of
// them began.
void JoinUsersDumps(std::vector<std::string> logs);

// Gives a log the dump that was joined with it, or else the one that lies beside it.
void AttachDump(log::Snapshot& log);

}  // namespace gpuguard::cli

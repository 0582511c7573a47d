#pragma once

#include <string>
#include <vector>

#include "log/live.h"

namespace gpuguard::cli {

// "trace, oom, sync, markers or hang"
std::string LiveSettingNames();

// Checks name=value words against the settings table, and spells them so that another process
// reads them alike. Throws std::invalid_argument.
std::vector<log::Assignment> ParseAssignments(const std::vector<std::string>& words);

}  // namespace gpuguard::cli

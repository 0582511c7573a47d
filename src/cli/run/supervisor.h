#pragma once

#include <string>
#include <vector>

#include "cli/run/log_saver.h"

namespace gpuguard::cli {

// Runs the command in our process group and with our environment, passes signals on to it, and
// returns its status as waitpid gives it. All signals stay blocked afterwards, so that one that
// comes late cannot cut the verdict short.
int Supervise(const std::vector<std::string>& command, LogSaver& saver);

// Ends this process by the same signal if that status tells of one; else returns the exit code.
int EndLike(int status);

}  // namespace gpuguard::cli

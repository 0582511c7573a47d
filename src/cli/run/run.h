#pragma once

#include "cli/run/flags.h"

namespace gpuguard::cli {

// Returns the job's exit code, or ends this process by the signal that ended the job.
int RunJob(const RunRequest& request);

}  // namespace gpuguard::cli

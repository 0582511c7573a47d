#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/settings.h"

namespace gpuguard::cli {

// "--sync-timeout" for GPUGUARD_SYNC_TIMEOUT; empty for the main switch.
std::string FlagFor(const Setting& setting);
// Whether the flag alone means 1.
bool ValueIsOptional(const Setting& setting);

struct RunRequest {
  std::vector<std::string> variables;  // NAME=value
  std::vector<std::string> command;
  bool help = false;
};

// Not by CLI11, which would take the job's own flags, or its first word as the value of a flag that
// needs none. Throws std::runtime_error.
RunRequest ParseRunFlags(std::span<const std::string> words);

// Returns the job's exit code, or ends this process by the signal that ended the job.
int RunJob(const RunRequest& request);

}  // namespace gpuguard::cli

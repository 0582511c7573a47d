#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/settings.h"

// The arguments of `gpuguard run`. CLI11 would take the job's own flags, or its first word as the
// value of a flag that needs none.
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

// Throws std::runtime_error.
RunRequest ParseRunFlags(std::span<const std::string> words);

}  // namespace gpuguard::cli

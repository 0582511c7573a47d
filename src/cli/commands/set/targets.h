#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace gpuguard::cli {

// A process whose settings are to change.
struct Target {
  std::string name;     // For a message: "pid 4121", or the path that the user gave.
  std::string log;      // The way to its live log.
  pid_t pid = 0;        // As this machine numbers it; 0 if unknown.
  std::string problem;  // Why it cannot be reached, if that is known already.
};

struct Targets {
  std::vector<Target> found;
  // Under the preload, but with no log yet, and neither the launcher nor a helper of one with a
  // log.
  std::vector<pid_t> not_started;
};

// `who` is a pid, which stands for its descendants too, or a log. Both throw std::invalid_argument
// if there is no target.
Targets TargetsOf(const std::string& who);
Targets TargetsOfJob(const std::string& job);

}  // namespace gpuguard::cli

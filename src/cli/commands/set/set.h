#pragma once

#include <optional>
#include <string>
#include <vector>

namespace gpuguard::cli {

struct SetOptions {
  std::optional<std::string> job;
  std::vector<std::string> words;  // Without a job, the first says whose settings.
};

int Set(const SetOptions& options);

}  // namespace gpuguard::cli

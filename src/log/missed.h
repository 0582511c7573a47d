#pragma once

#include <cstdint>
#include <optional>
#include <string>

// A process that can make no log leaves a note, so that an older run is not taken for its own.
namespace gpuguard::log {

struct Missed {
  uint64_t time_ns = 0;
  std::string text;  // Empty if there was no room even for that.
};

void NoteMissedLog(const std::string& folder, const std::string& why);
// For when the folder has got a newer log.
void ClearMissedLog(const std::string& folder);
std::optional<Missed> LastMissedLog(const std::string& folder);

}  // namespace gpuguard::log

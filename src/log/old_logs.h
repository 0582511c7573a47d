#pragma once

#include <cstdint>
#include <string>

#include "log/identity.h"

namespace gpuguard::log {

// Applies GPUGUARD_KEEP, and makes room on the volume for the log of `self`.
class OldLogs {
 public:
  OldLogs(Identity self, uint64_t keep_bytes, uint64_t log_size)
      : self_(std::move(self)), keep_bytes_(keep_bytes), log_size_(log_size) {}

  // `refused` says that the folder has no room, whatever its volume claims.
  void TidyLocal(const std::string& folder, bool refused);
  // For the folder of `own_copy`, which is there unless it was refused.
  void TidyOnNetwork(const std::string& own_copy, bool refused);

  size_t removed() const { return removed_; }

 private:
  void Tidy(const std::string& path, bool on_network, bool refused);

  Identity self_;
  uint64_t keep_bytes_;
  uint64_t log_size_;
  size_t removed_ = 0;
};

}  // namespace gpuguard::log

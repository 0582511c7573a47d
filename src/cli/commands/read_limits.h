#pragma once

#include <sys/resource.h>

#include <cstddef>
#include <cstdint>
#include <string>

namespace gpuguard::cli {

// While one lives, the work on one log is capped: a small file can describe a vast report. Past the
// cap on memory, allocations throw. Past the cap on CPU time, or if the file shrinks under its
// mapping, the command names the file and exits with 2. One at a time.
class ReadLimits {
 public:
  struct Caps {
    uint64_t bytes;
    uint64_t seconds;
  };

  // They grow with what the log really holds, not with what it claims.
  static Caps CapsFor(size_t calls);

  explicit ReadLimits(const std::string& path);
  ~ReadLimits();
  ReadLimits(const ReadLimits&) = delete;
  ReadLimits& operator=(const ReadLimits&) = delete;

  // From now on, and on top of what the command has used so far.
  void Allow(const Caps& caps);
  // What to say when an allocation has failed.
  std::string OutOfMemory() const;

 private:
  std::string prefix_;
  std::string shrunk_;
  std::string too_slow_;
  uint64_t bytes_ = 0;
  rlimit before_{};
};

}  // namespace gpuguard::cli

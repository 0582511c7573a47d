#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "log/format.h"

namespace gpuguard::log {

// The memory that a log is written to. It is never unmapped, and no descriptor stays open.
class File {
 public:
  // Falls back to private memory, which still serves the verdict; see problem().
  File(const std::string& folder, const std::string& name, uint64_t size);

  std::span<char> memory() const { return memory_; }
  // Where the user will find the log; empty if it is in memory only.
  const std::string& path() const { return path_; }
  // Where it is while the process lives.
  const std::string& live_path() const { return live_path_; }
  // Why there is no file, or an empty string.
  const std::string& problem() const { return problem_; }

  // The file gets its name only now, once it has a header, so a kill leaves no log that cannot be
  // opened. Call it once.
  void Reveal();
  // For a folder on the network, copies the local live log there. Returns why not, if that fails.
  std::string CopyToFolder(bool last_time) const;
  // The same for its header alone, so that a process that is killed is known to have run.
  std::string Announce() const;
  // A forked child has no mapping of the file. This puts scratch memory in its place.
  void StandIn() const;

 private:
  std::string Create(const std::string& path, uint64_t size);
  std::string Send(std::span<const char> log, Copy kind) const;

  std::span<char> memory_;
  std::string path_;
  std::string live_path_;
  std::string problem_;
  uint64_t birthmark_ = 0;
};

}  // namespace gpuguard::log

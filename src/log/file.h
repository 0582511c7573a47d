#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "log/format.h"

namespace gpuguard::log {

// The memory that a log is written to. It is never unmapped, and no descriptor stays open.
class File {
 public:
  // Called before space is reserved in a folder, and again if that was `refused`.
  using MakeRoom = std::function<void(const std::string& folder, bool refused)>;

  // Takes less than `size` where room is short. Falls back to private memory, which still serves
  // the verdict; see problem().
  File(const std::string& folder, const std::string& name, uint64_t size,
       const MakeRoom& make_room);

  std::span<char> memory() const { return memory_; }
  // Where the user will find the log; empty if it is in memory only.
  const std::string& path() const { return path_; }
  // Where it is while the process lives.
  const std::string& live_path() const { return live_path_; }
  bool is_on_network() const { return path_ != live_path_; }
  // Why there is no file, or an empty string.
  const std::string& problem() const { return problem_; }
  // A child of vfork sees this object too.
  pid_t owner() const { return owner_; }

  // The file gets its name only now, once it has a header, so a kill leaves no log that cannot be
  // opened. Call it once.
  void Reveal();
  // A forked child has no mapping of the file. This puts scratch memory in its place.
  void StandIn() const;

  // The rest return 0 or an errno value.

  // Gives a folder on the network the header, so that a process that is killed is known to have
  // run.
  int Announce() const;
  // Brings path() up to date, if it is not the live log. Async-signal-safe.
  int Save(Copy kind = Copy::kInterim) noexcept;
  // Leaves at path() a copy with holes where nothing was written. The live log only loses its name,
  // so threads can go on writing to it; its space is freed with the process. Async-signal-safe.
  int Finish() noexcept;

 private:
  int CreateWithinRoom(const std::string& folder, uint64_t size, const MakeRoom& make_room);
  int Create(const std::string& folder, uint64_t size);
  int ReplaceLocalFile() noexcept;

  std::span<char> memory_;
  std::string path_;
  std::string live_path_;
  std::string problem_;
  pid_t owner_;
  std::atomic<uint64_t> file_id_ = 0;  // Of the file at live_path().
  std::atomic<bool> finished_ = false;
};

}  // namespace gpuguard::log

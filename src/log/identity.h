#pragma once

#include <optional>
#include <string>
#include <tuple>

#include "log/reader.h"

namespace gpuguard::log {

enum class State {
  kRunning,
  kExited,
  kVanished,
  kUnknown,  // This is a copy from the process's lifetime.
};

State StateOf(const Snapshot& log);
// A process whose lock went during an exec has become another program.
void CountExecAsExit(Snapshot& log);
std::string_view NameOf(State state);

// Whose log it is, and how that process stands: all that is kept of each when there are thousands.
struct Identity {
  std::string path;
  std::string host;
  std::string boot;
  std::string command;
  std::string launcher;
  std::string job;
  std::string live_path;
  int32_t pid = 0;  // 0 if the log cannot be read.
  int32_t parent_pid = 0;
  int32_t process_group = 0;
  int32_t rank = -1;
  // Set if the launcher numbers a worker only within its node.
  int32_t node_rank = -1;
  int32_t local_rank = -1;
  uint32_t world_size = 0;
  uint32_t restarts = 0;
  uint64_t loaded_ns = 0;
  uint64_t start_ns = 0;
  uint64_t last_ns = 0;
  State state = State::kVanished;
  Copy copy = Copy::kOriginal;
  std::optional<int> exit_status;
  bool replaced = false;  // By exec.

  // The same in every copy.
  auto process() const { return std::tie(host, pid, start_ns); }
  // The end of what is known of its life.
  uint64_t until_ns() const { return state == State::kRunning ? UINT64_MAX : last_ns; }
};

// How the name of a log begins. The time and the extension follow.
std::string NameStem(std::string host, int32_t pid);

// Without secrets, whichever release wrote the log.
std::string CommandOf(const Snapshot& log);
Identity IdentityOf(const Snapshot& log);
// Of the GPU that a call used, as nvidia-smi or rocminfo gives it; empty if it is not known.
std::string GpuUuid(const Event& event, const Snapshot& log);

// What a few small reads tell of a log. Nothing is mapped, so a file that shrinks raises no signal.
struct Glance {
  Identity identity;
  bool locked = false;    // Its writer lives, though it may be exiting.
  bool unlocked = false;  // Neither is set where the file system has no locks.
};

// Nothing for a file that is not a log of this format.
std::optional<Glance> GlanceAt(const std::string& path);

}  // namespace gpuguard::log

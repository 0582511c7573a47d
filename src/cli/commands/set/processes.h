#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

// What /proc says of this machine's processes.
namespace gpuguard::cli {

struct ProcessEntry {
  pid_t pid = 0;
  pid_t own_pid = 0;  // As it knows itself, which differs inside a container.
  pid_t parent = 0;
  uid_t user = 0;
  bool ended = false;  // And its parent has yet to collect it.
  std::string name;
};

// For a thread's id, that thread's process.
std::optional<ProcessEntry> FindProcess(pid_t pid);
std::map<pid_t, ProcessEntry> AllProcesses();
// Whether `pid` is `ancestor`, or descends from it.
bool IsWithin(pid_t pid, pid_t ancestor, const std::map<pid_t, ProcessEntry>& all);

struct Mappings {
  bool readable = false;
  bool preloaded = false;
  bool log_deleted = false;
  std::string log;  // The one that it is writing, as it names it; or empty.
};

Mappings MappingsOf(const ProcessEntry& process);
// The way from here to a file that the process names so.
std::string PathThrough(pid_t pid, const std::string& path);

}  // namespace gpuguard::cli

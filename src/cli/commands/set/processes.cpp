#include "cli/commands/set/processes.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/descriptor.h"
#include "base/text.h"
#include "base/values.h"
#include "log/format.h"

namespace gpuguard::cli {
namespace {

namespace fs = std::filesystem;

std::string_view Field(std::string_view status, std::string_view name) {
  const std::string key = Cat('\n', name, ":\t");
  const size_t at = status.find(key);
  if (at == std::string_view::npos) return {};
  status.remove_prefix(at + key.size());
  return Trim(status.substr(0, status.find('\n')));
}

// The last of a field's numbers.
uint64_t Number(std::string_view field) {
  return ParseWhole(field.substr(field.rfind('\t') + 1)).value_or(0);
}

void AddMapping(std::string_view line, pid_t own_pid, Mappings& found) {
  constexpr std::string_view kDeleted = " (deleted)";
  const size_t slash = line.find('/');
  if (slash == std::string_view::npos) return;
  const bool deleted = line.ends_with(kDeleted);
  if (deleted) line.remove_suffix(kDeleted.size());
  std::string path(line.substr(slash));
  found.preloaded = found.preloaded || BaseName(path).starts_with("libgpuguard");
  // Another `gpuguard set` maps a log too, but not one that is named for its own pid.
  const std::string_view writer = std::string_view(path).substr(0, path.rfind('-'));
  if (!path.ends_with(log::kExtension) || !Contains(line.substr(0, slash), " rw-s ") ||
      !writer.ends_with(Cat('-', own_pid))) {
    return;
  }
  // The one character that the kernel escapes.
  for (size_t at = 0; (at = path.find("\\012", at)) != std::string::npos;)
    path.replace(at, 4, 1, '\n');
  found.log = path;
  found.log_deleted = deleted;
}

}  // namespace

std::optional<ProcessEntry> FindProcess(pid_t pid) {
  const std::string status = '\n' + ReadStart(Cat("/proc/", pid, "/status"), size_t{1} << 20);
  const auto process = static_cast<pid_t>(Number(Field(status, "Tgid")));
  if (process == 0) return std::nullopt;
  const auto own_pid = static_cast<pid_t>(Number(Field(status, "NStgid")));
  return ProcessEntry{
      process,
      own_pid != 0 ? own_pid : process,
      static_cast<pid_t>(Number(Field(status, "PPid"))),
      static_cast<uid_t>(Number(Field(status, "Uid"))),
      Field(status, "State").starts_with('Z') && Number(Field(status, "Threads")) <= 1,
      std::string(Field(status, "Name"))};
}

std::map<pid_t, ProcessEntry> AllProcesses() {
  std::map<pid_t, ProcessEntry> all;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    const auto pid = ParseWhole(entry.path().filename().string());
    const auto process = pid ? FindProcess(static_cast<pid_t>(*pid)) : std::nullopt;
    if (process) all[process->pid] = *process;
  }
  return all;
}

bool IsWithin(pid_t pid, pid_t ancestor, const std::map<pid_t, ProcessEntry>& all) {
  // The list was not read at one moment, so a reused pid could make a loop of it.
  for (size_t steps = 0; pid != ancestor; ++steps) {
    const auto process = all.find(pid);
    if (process == all.end() || steps == all.size()) return false;
    pid = process->second.parent;
  }
  return true;
}

Mappings MappingsOf(const ProcessEntry& process) {
  Mappings found;
  std::error_code error;
  // A main thread that has ended before the others shows nothing.
  for (fs::directory_iterator thread(Cat("/proc/", process.pid, "/task"), error), end;
       thread != end && !found.readable; thread.increment(error)) {
    std::ifstream maps(thread->path() / "maps");
    for (std::string line; std::getline(maps, line); found.readable = true) {
      AddMapping(line, process.own_pid, found);
    }
  }
  return found;
}

std::string PathThrough(pid_t pid, const std::string& path) {
  std::string through = Cat("/proc/", pid, "/root", path);
  std::error_code error;
  return fs::exists(through, error) && !fs::equivalent(through, path, error) ? through : path;
}

}  // namespace gpuguard::cli

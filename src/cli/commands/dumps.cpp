#include "cli/commands/dumps.h"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>

#include "analysis/coredump/dump.h"
#include "base/clock.h"
#include "base/settings.h"
#include "base/text.h"
#include "cli/commands/read_limits.h"
#include "log/folder.h"
#include "log/identity.h"

namespace gpuguard::cli {
namespace {

namespace fs = std::filesystem;

// A dump's time is cut to the second.
constexpr uint64_t kSecondNs = 1'000'000'000;
constexpr size_t kMostLogsSearched = 64;

using Process = std::tuple<std::string, int32_t, uint64_t>;

std::map<Process, std::shared_ptr<const log::Dump>>& Joined() {
  static std::map<Process, std::shared_ptr<const log::Dump>> joined;
  return joined;
}

bool LivedAt(const log::Identity& log, uint64_t time_ns) {
  return log.start_ns < time_ns + kSecondNs &&
         (log.state != log::State::kExited || time_ns <= log.last_ns + kSecondNs);
}

// The newest first.
std::vector<log::Identity> LogsAliveAt(uint64_t time_ns, const std::vector<std::string>& paths) {
  std::vector<log::Identity> logs;
  const auto consider = [&](const fs::path& file) {
    const auto glance = log::GlanceAt(file);
    if (glance && LivedAt(glance->identity, time_ns)) logs.push_back(glance->identity);
  };
  for (const std::string& path : paths) {
    std::error_code error;
    if (!fs::is_directory(path, error)) consider(path);
    for (fs::directory_iterator next(path, error), end; next != end; next.increment(error)) {
      if (next->path().extension() == log::kExtension) consider(next->path());
    }
  }
  std::ranges::stable_sort(logs, std::greater{}, &log::Identity::start_ns);
  return logs;
}

// A process of an earlier run can have had the same id, and most likely not the same kernel.
bool IsSourceOf(const log::Identity& process, const log::Dump& dump) try {
  const auto is_its_thread = [&](uint32_t id) { return std::ranges::count(dump.threads, id) != 0; };
  bool has_thread = is_its_thread(process.pid);
  bool has_kernel = dump.kernel.empty();
  const ReadLimits limits(process.path);
  const log::Snapshot log = log::ReadFile(process.path);
  for (const log::Event& event : log.events) {
    has_thread = has_thread || is_its_thread(event.thread);
    has_kernel =
        has_kernel || event.op == Op::kGraphLaunch || log.heap.Bytes(event.kernel) == dump.kernel;
  }
  return has_thread && has_kernel;
} catch (const log::ReadError&) {
  return false;
}

// A dump holds no pid or host, but its time and the ids of some threads.
std::optional<log::Identity> LogOf(const log::Dump& dump, std::vector<std::string> places) {
  if (const auto own = log::GlanceAt(fs::path(dump.path).replace_extension(log::kExtension))) {
    return own->identity;
  }
  std::error_code ignored;
  places.push_back(fs::absolute(dump.path, ignored).parent_path());
  const std::string folder = log::FolderFor(ReadSettings(environ).dir);
  if (log::DistrustOf(folder).empty()) places.push_back(folder);
  std::vector<log::Identity> logs = LogsAliveAt(dump.time_ns, places);
  // The driver's own name for a dump holds the host's.
  const auto is_on_other_host = [&](const log::Identity& log) {
    return !Contains(BaseName(dump.path), Cat('_', log.host, '_'));
  };
  if (!std::ranges::all_of(logs, is_on_other_host)) std::erase_if(logs, is_on_other_host);
  std::ranges::stable_sort(logs, std::greater{}, [&](const log::Identity& log) {
    return std::ranges::count(dump.threads, log.pid);
  });
  logs.resize(std::min(logs.size(), kMostLogsSearched));
  std::optional<log::Identity> found;
  for (const log::Identity& log : logs) {
    if ((found && found->host == log.host) || !IsSourceOf(log, dump)) continue;
    if (found) return std::nullopt;
    found = log;
  }
  return found;
}

}  // namespace

std::vector<log::Dump> JoinDumps(std::vector<std::string>& paths) {
  std::vector<log::Dump> dumps;
  std::erase_if(paths, [&](const std::string& path) {
    std::optional<log::Dump> dump = coredump::ReadDumpFile(path);
    if (dump) dumps.push_back(std::move(*dump));
    return dump.has_value();
  });
  const std::vector<std::string> given = paths;
  std::vector<log::Dump> alone;
  for (log::Dump& dump : dumps) {
    const auto log = dump.exception != 0 ? LogOf(dump, given) : std::nullopt;
    if (log && Joined().try_emplace(log->process(), std::make_shared<log::Dump>(dump)).second) {
      paths.push_back(log->path);
    } else {
      alone.push_back(std::move(dump));
    }
  }
  return alone;
}

void JoinUsersDumps(std::vector<std::string> logs) {
  uint64_t start_ns = UINT64_MAX;
  for (const std::string& log : logs) {
    if (const auto seen = log::GlanceAt(log))
      start_ns = std::min(start_ns, seen->identity.start_ns);
  }
  const char* chosen = getenv("CUDA_COREDUMP_FILE");
  // The driver puts in the host, the pid and the time.
  std::string pattern = chosen != nullptr ? chosen : "core_%t_%h_%p.nvcudmp";
  for (size_t at = 0; (at = pattern.find('%', at)) != std::string::npos;)
    pattern.replace(at, 2, "*");
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) {
    struct stat file {};
    if (stat(path, &file) == 0 && S_ISREG(file.st_mode) &&
        Nanoseconds(file.st_mtim) + kSecondNs >= start_ns) {
      logs.emplace_back(path);
    }
  }
  globfree(&found);
  JoinDumps(logs);
}

void AttachDump(log::Snapshot& log) {
  const auto joined = Joined().find(log::IdentityOf(log).process());
  log.dump =
      joined != Joined().end() ? joined->second : coredump::ArmedDumpAt(log::DumpPathOf(log.path));
}

}  // namespace gpuguard::cli

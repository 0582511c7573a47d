#include "guard/old_logs.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "diagnose/retention.h"
#include "log/copies.h"
#include "log/machine.h"
#include "support/clock.h"
#include "support/descriptor.h"
#include "support/text.h"

namespace gpuguard::guard {
namespace {

constexpr uint64_t kSecondNs = 1'000'000'000;
// A backlog must not hold the program up; later processes go on with it. A job gets more time for
// each rank, since it may be the only one to clear up after the last.
constexpr uint64_t kTimeLimitNs = kSecondNs;
constexpr uint64_t kTimeForRankNs = 10'000'000;
constexpr uint32_t kMostRanksCounted = 3000;
constexpr size_t kLogsWithoutTurns = 32;
constexpr time_t kTurnSeconds = 60;
// Nothing tells whether the process behind another host's interim copy lives. The copy is not its
// live log, and is written anew if the process does reach its exit.
constexpr time_t kInterimSeconds = time_t{30} * 24 * 3600;

struct Entry {
  std::string name;
  uint64_t bytes = 0;
  time_t modified = 0;
};

std::string FolderOf(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

std::vector<Entry> OwnFiles(DIR* folder) {
  std::vector<Entry> entries;
  while (const dirent* entry = readdir(folder)) {
    struct stat status {};
    if (std::string_view(entry->d_name).ends_with(log::kExtension) &&
        fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISREG(status.st_mode) && status.st_uid == geteuid()) {
      entries.push_back({entry->d_name, static_cast<uint64_t>(status.st_size), status.st_mtime});
    }
  }
  return entries;
}

// One that was renamed has been put aside by someone.
bool HasGivenName(std::string_view name, const log::Identity& log) {
  const std::string stem = log::NameStem(log.host, log.pid);
  return name.starts_with(stem) && name.find_first_not_of("0123456789", stem.size()) ==
                                       name.size() - std::string_view(log::kExtension).size();
}

class Judge {
 public:
  explicit Judge(bool on_network) : on_network_(on_network) {}

  // A pid means nothing in another namespace, so only the writer's lock is asked.
  bool IsOver(const log::Glance& glance, const Entry& entry) const {
    const log::Identity& log = glance.identity;
    if (glance.locked) return false;
    if (log.state == log::State::kExited || log.copy == log::Copy::kFinal) return true;
    if (log.copy == log::Copy::kInterim) {
      const std::optional<log::Glance> original = log::OriginalOf(log);
      return original ? original->unlocked : time(nullptr) - entry.modified > kInterimSeconds;
    }
    // Another machine's lock may not show here.
    return glance.unlocked &&
           ((!boot_.empty() && log.boot == boot_) || (!on_network_ && log.host == host_));
  }

 private:
  bool on_network_;
  std::string host_ = log::HostName();
  std::string boot_ = log::BootId();
};

// Locks may not reach across hosts, and thousands of ranks must not all read every log. Two that
// take the same turn only repeat each other's work.
bool TakeTurn(const std::string& stamp, const std::string& own_path) {
  struct stat last {};
  struct stat now {};
  if (lstat(stamp.c_str(), &last) != 0) return true;
  // The server's clock is in the file that was just written.
  return stat(own_path.c_str(), &now) == 0 &&
         std::abs(now.st_mtime - last.st_mtime) >= kTurnSeconds &&
         utimensat(AT_FDCWD, stamp.c_str(), nullptr, AT_SYMLINK_NOFOLLOW) == 0;
}

// A child that another thread forks would otherwise keep the lock.
void UnlockAndClose(DIR* folder) {
  flock(dirfd(folder), LOCK_UN);
  closedir(folder);
}

size_t Tidy(const std::string& own_path, bool on_network, uint64_t most_bytes, uint64_t limit_ns) {
  const std::string path = FolderOf(own_path);
  const std::string stamp = path + ".gpuguard-keep";
  if (on_network && !TakeTurn(stamp, own_path)) return 0;
  const std::unique_ptr<DIR, void (*)(DIR*)> folder(opendir(path.c_str()), UnlockAndClose);
  if (!folder || (flock(dirfd(folder.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)) {
    return 0;
  }
  const std::vector<Entry> entries = OwnFiles(folder.get());
  if (on_network && entries.size() > kLogsWithoutTurns) {
    const Descriptor made(open(stamp.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  }
  uint64_t bytes = 0;
  for (const Entry& entry : entries) bytes += entry.name != BaseName(own_path) ? entry.bytes : 0;
  if (bytes <= most_bytes) return 0;

  const Judge judge(on_network);
  std::vector<diagnose::StoredLog> logs;
  for (const Entry& entry : entries) {
    std::optional<log::Glance> glance = log::GlanceAt(path + entry.name);
    if (!glance || !HasGivenName(entry.name, glance->identity)) continue;
    const bool own = entry.name == BaseName(own_path);
    const bool over = !own && judge.IsOver(*glance, entry);
    if (own) glance->identity.state = log::State::kRunning;
    logs.push_back({std::move(glance->identity), entry.bytes, over, glance->has_failure});
  }
  size_t removed = 0;
  const uint64_t start_ns = Now(CLOCK_MONOTONIC);
  for (const size_t i : diagnose::LogsToRemove(logs, most_bytes)) {
    if (Now(CLOCK_MONOTONIC) - start_ns > limit_ns) break;
    removed += unlink(logs[i].identity.path.c_str()) == 0 ? 1 : 0;
  }
  return removed;
}

}  // namespace

size_t RemoveOldLogs(const log::File& own, uint64_t most_bytes, uint32_t world_size) {
  if (own.path().empty() || most_bytes == UINT64_MAX) return 0;
  const uint64_t limit_ns = kTimeLimitNs + kTimeForRankNs * std::min(world_size, kMostRanksCounted);
  const size_t removed = Tidy(own.live_path(), false, most_bytes, limit_ns);
  if (own.path() == own.live_path()) return removed;
  return removed + Tidy(own.path(), true, most_bytes, limit_ns);
}

}  // namespace gpuguard::guard

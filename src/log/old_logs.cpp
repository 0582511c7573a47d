#include "log/old_logs.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <optional>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/text.h"
#include "log/copies.h"
#include "log/dump.h"
#include "log/folder.h"
#include "log/machine.h"
#include "log/retention.h"
#include "log/space.h"

namespace gpuguard::log {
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
constexpr time_t kUnfinishedSeconds = 3600;
constexpr uint64_t kLockPatienceNs = 2 * kSecondNs;
// However little a log holds, which bounds how many there are to read.
constexpr uint64_t kLeastCharge = uint64_t{1} << 20;
constexpr char kStamp[] = "/.gpuguard-keep";

struct Entry {
  uint64_t bytes() const { return BytesOnDisk(status) + dump_bytes; }
  uint64_t charge() const {
    return std::max(bytes(), std::min<uint64_t>(status.st_size, kLeastCharge));
  }
  time_t age() const { return time(nullptr) - status.st_mtime; }

  std::string path;
  struct stat status;
  uint64_t dump_bytes = 0;  // Of the core dump beside it.
};

// NAME.gpuguard.part or NAME.gpuguard.THREAD.part.
bool IsUnfinished(std::string_view name) {
  if (!name.ends_with(kUnfinished)) return false;
  name.remove_suffix(std::string_view(kUnfinished).size());
  return name.substr(0, name.find_last_not_of(".0123456789") + 1).ends_with(kExtension);
}

// Removes on the way what a kill has left half made.
std::vector<Entry> OwnLogs(DIR* folder, const std::string& path) {
  std::vector<Entry> entries;
  while (const dirent* found = readdir(folder)) {
    const std::string_view name = found->d_name;
    const bool unfinished = IsUnfinished(name);
    Entry entry{Cat(path, '/', name), {}};
    if ((!unfinished && !name.ends_with(kExtension)) ||
        fstatat(dirfd(folder), found->d_name, &entry.status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(entry.status.st_mode) || entry.status.st_uid != geteuid()) {
      continue;
    }
    if (!unfinished) {
      struct stat dump {};
      if (lstat(DumpPathOf(entry.path).c_str(), &dump) == 0) entry.dump_bytes = BytesOnDisk(dump);
      entries.push_back(std::move(entry));
    } else if (entry.age() > kUnfinishedSeconds) {
      unlink(entry.path.c_str());
    }
  }
  return entries;
}

// One that was renamed has been put aside by someone.
bool HasGivenName(std::string_view name, const Identity& log) {
  const std::string stem = NameStem(log.host, log.pid);
  return name.starts_with(stem) && name.find_first_not_of("0123456789", stem.size()) ==
                                       name.size() - std::string_view(kExtension).size();
}

class Judge {
 public:
  explicit Judge(bool on_network) : on_network_(on_network) {}

  // A pid means nothing in another namespace, so only the writer's lock is asked.
  bool IsOver(const Glance& glance, const Entry& entry) const {
    const Identity& log = glance.identity;
    if (glance.locked) return false;
    if (log.state == State::kExited || log.copy == Copy::kFinal) return true;
    if (log.copy == Copy::kInterim) {
      const std::optional<Glance> original = OriginalOf(log);
      return original ? original->unlocked : entry.age() > kInterimSeconds;
    }
    // Another machine's lock may not show here.
    return glance.unlocked &&
           ((!boot_.empty() && log.boot == boot_) || (!on_network_ && log.host == host_));
  }

 private:
  bool on_network_;
  std::string host_ = HostName();
  std::string boot_ = BootId();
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

// A process that was killed, or that called exec, has left its whole reservation behind.
void ReleaseUnusedSpace(std::vector<Entry>& entries, const Judge& judge, uint64_t until_ns) {
  for (Entry& entry : entries) {
    if (BytesOnDisk(entry.status) < static_cast<uint64_t>(entry.status.st_size)) continue;
    const std::optional<Glance> glance = GlanceAt(entry.path);
    if (!glance || !glance->unlocked || !HasGivenName(BaseName(entry.path), glance->identity) ||
        !judge.IsOver(*glance, entry)) {
      continue;
    }
    if (Now(CLOCK_MONOTONIC) > until_ns || !ReleaseBlankBlocks(entry.path)) return;
    lstat(entry.path.c_str(), &entry.status);
  }
}

// Logs take no more than they leave free. The first logs of failures may take half of the volume.
RetentionLimits LimitsOn(const std::optional<Volume>& volume, uint64_t held, uint64_t keep_bytes,
                         uint64_t log_size) {
  if (!volume) return {keep_bytes, 0};
  const uint64_t within_reach = volume->free + held;
  const uint64_t wanted_free =
      std::max(within_reach / 2, volume->FreeNeededFor(std::min(log_size, within_reach / 4)));
  return {keep_bytes, wanted_free - std::min(wanted_free, volume->free), volume->total / 2};
}

}  // namespace

void OldLogs::TidyLocal(const std::string& folder, bool refused) { Tidy(folder, false, refused); }

void OldLogs::TidyOnNetwork(const std::string& own_copy, bool refused) {
  const std::string folder = FolderOf(own_copy);
  self_.path = own_copy;
  if (keep_bytes_ == UINT64_MAX || (!refused && !TakeTurn(folder + kStamp, own_copy))) return;
  Tidy(folder, true, refused);
}

void OldLogs::Tidy(const std::string& path, bool on_network, bool refused) {
  const std::unique_ptr<DIR, void (*)(DIR*)> folder(opendir(path.c_str()), UnlockAndClose);
  if (!folder) return;
  const auto is_short = [&] {
    const std::optional<Volume> volume = VolumeOf(path);
    return refused || (volume && volume->LogSize(log_size_) != log_size_);
  };
  // Whoever has the lock does the work. That is worth waiting for only if we need the room.
  for (const Deadline deadline(kLockPatienceNs);
       flock(dirfd(folder.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;) {
    if (!is_short() || !deadline.Pause()) return;
  }
  std::vector<Entry> entries = OwnLogs(folder.get(), path);
  if (on_network && entries.size() > kLogsWithoutTurns) {
    const Descriptor made(
        open((path + kStamp).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  }
  std::erase_if(entries, [this](const Entry& entry) { return entry.path == self_.path; });
  const Judge judge(on_network);
  const uint64_t limit_ns =
      kTimeLimitNs + kTimeForRankNs * std::min(self_.world_size, kMostRanksCounted);
  if (!on_network) ReleaseUnusedSpace(entries, judge, Now(CLOCK_MONOTONIC) + limit_ns);
  if (keep_bytes_ == UINT64_MAX) return;

  uint64_t held = 0;
  uint64_t charged = 0;
  for (const Entry& entry : entries) {
    held += entry.bytes();
    charged += entry.charge();
  }
  RetentionLimits limits = LimitsOn(VolumeOf(path), held, keep_bytes_, log_size_);
  if (refused) limits.bytes_to_free = std::max(limits.bytes_to_free, 2 * log_size_);
  if (charged <= limits.most_charged && limits.bytes_to_free == 0) return;

  std::vector<StoredLog> logs = {{self_, {}}};
  for (const Entry& entry : entries) {
    std::optional<Glance> glance = GlanceAt(entry.path);
    if (!glance || !HasGivenName(BaseName(entry.path), glance->identity)) continue;
    const bool over = judge.IsOver(*glance, entry);
    const Outcome outcome = over ? OutcomeOf(glance->identity) : Outcome();
    logs.push_back({std::move(glance->identity), outcome, entry.bytes(), entry.charge(), over});
  }
  const uint64_t start_ns = Now(CLOCK_MONOTONIC);
  for (const size_t i : LogsToRemove(logs, limits)) {
    if (Now(CLOCK_MONOTONIC) - start_ns > limit_ns) break;
    unlink(DumpPathOf(logs[i].identity.path).c_str());
    removed_ += unlink(logs[i].identity.path.c_str()) == 0 ? 1 : 0;
  }
}

}  // namespace gpuguard::log

#include "cli/commands/set/live_log.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "log/damage.h"

namespace gpuguard::cli {
namespace {

using log::ReadError;

constexpr uint64_t kLockTimeoutNs = 10'000'000'000;

// Root could open any log, but a trace goes where the setter says with the rights of the process.
void CheckOwner(const struct stat& status) {
  if (status.st_uid == geteuid()) return;
  throw ReadError(Cat("its log belongs to user ", status.st_uid, ", and only the owner can change ",
                      "its settings; you are user ", geteuid()));
}

int OpenOwn(const std::string& path) {
  if (struct stat status{}; stat(path.c_str(), &status) == 0) CheckOwner(status);
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (file < 0) throw ReadError(Cat("cannot open its log: ", ErrorText(errno)));
  return file;
}

}  // namespace

LiveLog::LiveLog(const std::string& path) : path_(path), file_(OpenOwn(path)) {
  struct stat status {};
  if (fstat(file_.get(), &status) != 0) throw ReadError(ErrorText(errno));
  CheckOwner(status);
  identity_ = {status.st_dev, status.st_ino};
  const log::Snapshot log = Read(log::Parts::kWithoutEvents);
  if (log.header.exited == 0 && log.header.origin.copy == log::Copy::kInterim) {
    throw ReadError(Cat("this is only a copy of the log. If the process still runs, go to ",
                        log.heap.Text(log.header.host), " and use gpuguard set ", log.header.pid));
  }
  if (!log.running) throw ReadError("the process has ended");
  if (log.converted)
    throw ReadError("it runs another release of gpuguard; use that release's command");
  if (log.header.stopped != 0) throw ReadError("gpuguard has failed and switched itself off there");

  const size_t size = log.memory.size();
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (memory == MAP_FAILED) throw ReadError(ErrorText(errno));
  mapping_ = {memory, [size](void* at) { munmap(at, size); }};
  live_ = log::FindLiveSection({static_cast<const char*>(memory), size}, log.header);
  if (live_.header == nullptr) throw ReadError(log::IsDamagedAt(log::kLive));
}

// Not flock, which the process itself holds as its sign of life.
bool LiveLog::SetLock(short type) const {
  struct flock whole {};
  whole.l_type = type;
  if (fcntl(file_.get(), F_OFD_SETLK, &whole) == 0) return true;
  if (errno == EAGAIN || errno == EACCES) return false;
  throw ReadError(Cat("cannot lock its log: ", ErrorText(errno)));
}

void LiveLog::Lock() {
  for (const Deadline deadline(kLockTimeoutNs); !SetLock(F_WRLCK);) {
    if (deadline.Pause()) continue;
    throw ReadError(Cat("another gpuguard set has held its log for ", HumanDuration(kLockTimeoutNs),
                        ", and may be suspended"));
  }
}

void LiveLog::Unlock() { SetLock(F_UNLCK); }

void LiveLog::Post(std::span<const log::Assignment> assignments) {
  last_ = log::PostChanges(live_, assignments);
  first_ = last_ + 1 - assignments.size();
}

std::vector<log::SettingChange> LiveLog::Posted() const {
  std::vector<log::SettingChange> changes = log::ReadChanges(live_);
  std::erase_if(changes, [this](const log::SettingChange& change) {
    return change.record.number < first_ || change.record.number > last_;
  });
  return changes;
}

}  // namespace gpuguard::cli

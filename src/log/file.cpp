#include "log/file.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <new>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/settings.h"
#include "base/text.h"
#include "log/copies.h"
#include "log/file_id.h"
#include "log/folder.h"
#include "log/format.h"
#include "log/missed.h"
#include "log/space.h"

namespace gpuguard::log {
namespace {

constexpr int kNewFile = O_RDWR | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;
// Copying a larger log would hold the exit up. The next process releases its blank blocks.
constexpr uint64_t kLargestCopyAtExit = uint64_t{256} << 20;

std::string LocalFolder() {
  for (const std::string& folder : LocalFolders()) {
    if (PrepareFolder(folder).empty() && !IsOnNetwork(folder)) return Absolute(folder);
  }
  return {};
}

uint64_t FileIdAt(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  return file ? FileIdOf(file.get()) : 0;
}

// Btrfs would otherwise need new space each time that a page is written again.
void SwitchOffCopyOnWrite(int descriptor) {
  int flags = 0;
  if (ioctl(descriptor, FS_IOC_GETFLAGS, &flags) != 0) return;
  flags |= FS_NOCOW_FL;
  ioctl(descriptor, FS_IOC_SETFLAGS, &flags);
}

// A store into a hole on a full disk would be a SIGBUS in the host.
int Reserve(int descriptor, uint64_t size) {
  const QuietWrites quiet;
  if (fallocate(descriptor, 0, 0, static_cast<off_t>(size)) == 0) return 0;
  if (errno != EOPNOTSUPP && errno != ENOSYS && errno != EINTR) return errno;
  const std::string zeros(65536, '\0');
  for (uint64_t done = 0; done < size; done += zeros.size()) {
    const int error = WriteAll(descriptor, std::string_view(zeros).substr(0, size - done));
    if (error != 0) return error;
  }
  return 0;
}

}  // namespace

File::File(const std::string& folder, const std::string& name, uint64_t size,
           const MakeRoom& make_room)
    : owner_(getpid()) {
  std::string why = PrepareFolder(folder);
  if (why.empty()) {
    // The host may change its working folder later.
    path_ = Cat(Absolute(folder), '/', name);
    const std::string live_folder = IsOnNetwork(folder) ? LocalFolder() : Absolute(folder);
    live_path_ = Cat(live_folder, '/', name);
    if (live_folder.empty()) {
      why = "it is on a network, and there is no local folder for the live log";
    } else if (const int error = CreateWithinRoom(live_folder, size, make_room)) {
      why = ErrorText(error);
    }
  }
  if (why.empty()) {
    ClearMissedLog(folder);
    return;
  }

  NoteMissedLog(folder, why);
  problem_ = Cat("cannot keep a log in ", folder, ": ", why);
  path_ = live_path_ = "";
  void* memory = mmap(nullptr, size, kReadWrite, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  memory_ = {static_cast<char*>(memory), size};
}

int File::CreateWithinRoom(const std::string& folder, uint64_t size, const MakeRoom& make_room) {
  constexpr uint64_t kPatienceNs = 200'000'000;
  std::optional<Deadline> patience;
  // A quota, a lack of inodes and other processes that are starting show only in a refusal.
  for (int attempt = 0;; ++attempt) {
    if (attempt < 2) make_room(folder, attempt == 1);
    const std::optional<Volume> volume = VolumeOf(folder);
    const uint64_t fitting = volume ? volume->LogSize(size) : size;
    const int error = fitting != 0 ? Create(folder, fitting) : ENOSPC;
    if (!MeansNoRoom(error)) return error;
    if (attempt > 0 && fitting <= kMinLogSize) {
      // Those may have filled the volume with reservations that they are about to give back.
      if (!patience) patience.emplace(kPatienceNs);
      if (!patience->Pause()) return error;
    }
    if (attempt > 0) size = std::max(std::bit_floor(fitting / 2), kMinLogSize);
  }
}

int File::Create(const std::string& folder, uint64_t size) {
  const std::string path = live_path_ + kUnfinished;
  const Descriptor file(open(path.c_str(), kNewFile, 0600));
  if (!file) return errno;
  // The mapping keeps this lock after the descriptor is closed, so it ends with the process.
  flock(file.get(), LOCK_EX | LOCK_NB);
  SwitchOffCopyOnWrite(file.get());
  int error = Reserve(file.get(), size);
  if (const std::optional<Volume> left = VolumeOf(folder);
      error == 0 && size > kMinLogSize && left && left->free < left->Margin()) {
    error = ENOSPC;
  }
  if (error == 0) {
    void* memory = mmap(nullptr, size, kReadWrite, MAP_SHARED, file.get(), 0);
    if (memory != MAP_FAILED) {
      // In a child it would hold the lock too, and make a dead parent look alive.
      madvise(memory, size, MADV_DONTFORK);
      memory_ = {static_cast<char*>(memory), size};
      file_id_ = FileIdOf(file.get());
      return 0;
    }
    error = errno;
  }
  unlink(path.c_str());
  return error;
}

void File::Reveal() {
  reinterpret_cast<Header*>(memory_.data())->file_id = file_id_;
  const std::string hidden = live_path_ + kUnfinished;
  if (live_path_.empty() || rename(hidden.c_str(), live_path_.c_str()) == 0) return;
  const std::string why = ErrorText(errno);
  problem_ = Cat("cannot keep a log at ", live_path_, ": ", why);
  unlink(hidden.c_str());
  NoteMissedLog(FolderOf(path_), why);
  path_ = live_path_ = "";
}

int File::Announce() const {
  return is_on_network() ? WriteCopy(path_, Abstract(memory_), {Copy::kInterim, true}) : 0;
}

int File::Save(Copy kind) noexcept {
  if (is_on_network()) return WriteCopy(path_, memory_, {finished_ ? Copy::kFinal : kind, true});
  return finished_ ? ReplaceLocalFile() : 0;
}

int File::Finish() noexcept {
  if (is_on_network()) {
    finished_ = true;
    const int error = Save();
    if (error == 0) unlink(live_path_.c_str());
    return error;
  }
  // If this fails, the live log is still there, and whole.
  if (memory_.size() <= kLargestCopyAtExit && ReplaceLocalFile() == 0) finished_ = true;
  return 0;
}

int File::ReplaceLocalFile() noexcept {
  // A log that the user has moved or deleted does not come back.
  if (file_id_ == 0 || FileIdAt(path_) != file_id_) return ENOENT;
  const int error = WriteCopy(path_, memory_, {Copy::kOriginal, true});
  if (error == 0) file_id_ = FileIdAt(path_);
  return error;
}

void File::StandIn() const {
  // Not MAP_FIXED: the child may have put something else there already.
  void* memory = mmap(memory_.data(), memory_.size(), kReadWrite,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory != MAP_FAILED && memory != memory_.data()) munmap(memory, memory_.size());
}

}  // namespace gpuguard::log

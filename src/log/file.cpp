#include "log/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <new>

#include "log/birthmark.h"
#include "log/copies.h"
#include "log/folder.h"
#include "log/format.h"
#include "support/descriptor.h"
#include "support/text.h"

namespace gpuguard::log {
namespace {

constexpr int kNewFile = O_RDWR | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr char kUnfinished[] = ".part";

// The host may change its working folder later.
std::string Absolute(const std::string& folder) {
  const std::unique_ptr<char, decltype(&free)> path(realpath(folder.c_str(), nullptr), &free);
  return path ? path.get() : folder;
}

std::string LocalFolder() {
  for (const std::string& folder : {DefaultFolder(), UserFolder("/tmp"), UserFolder("/dev/shm")}) {
    if (PrepareFolder(folder).empty() && !IsOnNetwork(folder)) return Absolute(folder);
  }
  return {};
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

File::File(const std::string& folder, const std::string& name, uint64_t size) {
  std::string why = PrepareFolder(folder);
  if (why.empty()) {
    path_ = Cat(Absolute(folder), '/', name);
    const std::string live_folder = IsOnNetwork(folder) ? LocalFolder() : Absolute(folder);
    live_path_ = Cat(live_folder, '/', name);
    why = live_folder.empty() ? "it is on a network, and there is no local folder for the live log"
                              : Create(live_path_ + kUnfinished, size);
  }
  if (why.empty()) return;

  problem_ = Cat("cannot keep a log in ", folder, ": ", why);
  path_ = live_path_ = "";
  void* memory = mmap(nullptr, size, kReadWrite, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  memory_ = {static_cast<char*>(memory), size};
}

std::string File::Create(const std::string& path, uint64_t size) {
  const Descriptor file(open(path.c_str(), kNewFile, 0600));
  if (!file) return ErrorText(errno);
  // The mapping keeps this lock after the descriptor is closed, so it ends with the process.
  flock(file.get(), LOCK_EX | LOCK_NB);
  int error = Reserve(file.get(), size);
  if (error == 0) {
    void* memory = mmap(nullptr, size, kReadWrite, MAP_SHARED, file.get(), 0);
    if (memory != MAP_FAILED) {
      // In a child it would hold the lock too, and make a dead parent look alive.
      madvise(memory, size, MADV_DONTFORK);
      memory_ = {static_cast<char*>(memory), size};
      birthmark_ = BirthmarkOf(file.get());
      return {};
    }
    error = errno;
  }
  unlink(path.c_str());
  return ErrorText(error);
}

void File::Reveal() {
  reinterpret_cast<Header*>(memory_.data())->birthmark = birthmark_;
  const std::string hidden = live_path_ + kUnfinished;
  if (live_path_.empty() || rename(hidden.c_str(), live_path_.c_str()) == 0) return;
  problem_ = Cat("cannot keep a log at ", live_path_, ": ", ErrorText(errno));
  unlink(hidden.c_str());
  path_ = live_path_ = "";
}

std::string File::Send(std::span<const char> log, Copy kind) const {
  const int error = WriteCopy(path_, log, kind, true);
  if (error == 0) return {};
  return Cat("cannot copy the log to ", path_, ": ", ErrorText(error), "; it is at ", live_path_);
}

std::string File::Announce() const {
  return path_ != live_path_ ? Send(Abstract(memory_), Copy::kInterim) : "";
}

std::string File::CopyToFolder(bool last_time) const {
  if (path_ == live_path_) return {};
  std::string problem = Send(memory_, last_time ? Copy::kFinal : Copy::kInterim);
  if (last_time && problem.empty()) unlink(live_path_.c_str());
  return problem;
}

void File::StandIn() const {
  // Not MAP_FIXED: the child may have put something else there already.
  void* memory = mmap(memory_.data(), memory_.size(), kReadWrite,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory != MAP_FAILED && memory != memory_.data()) munmap(memory, memory_.size());
}

}  // namespace gpuguard::log

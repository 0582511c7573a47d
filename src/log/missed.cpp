#include "log/missed.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/descriptor.h"
#include "base/text.h"
#include "log/folder.h"
#include "log/machine.h"

namespace gpuguard::log {
namespace {

constexpr char kName[] = "/.gpuguard-missed";

// For a folder that takes no file at all, the note lies in a local one under this name.
std::string NameElsewhere(const std::string& folder) {
  const std::string path = Absolute(folder);
  return Cat(kName, '-', Checksum().AddAll(std::span(path.data(), path.size())).value());
}

// An empty file needs no block, so its time is all that can be relied on.
bool Write(const std::string& path, std::string_view text) {
  const Descriptor file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600));
  if (!file) return false;
  WriteAll(file.get(), text);
  std::array<timespec, 2> times{};
  for (timespec& time : times) clock_gettime(CLOCK_REALTIME, &time);
  futimens(file.get(), times.data());
  return true;
}

}  // namespace

void NoteMissedLog(const std::string& folder, const std::string& why) {
  const std::string text = Cat("host ", HostName(), ", pid ", getpid(), ": ", why);
  if (!DistrustOf(folder).empty() || Write(folder + kName, text)) return;
  for (const std::string& local : LocalFolders()) {
    if (PrepareFolder(local).empty() && Write(local + NameElsewhere(folder), text)) return;
  }
}

void ClearMissedLog(const std::string& folder) { unlink((folder + kName).c_str()); }

std::optional<Missed> LastMissedLog(const std::string& folder) {
  std::optional<Missed> last;
  const auto consider = [&last](const std::string& path) {
    struct stat status {};
    if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
    const uint64_t time_ns = Nanoseconds(status.st_mtim);
    if (!last || time_ns > last->time_ns) last = {time_ns, ReadStart(path, 512)};
  };
  consider(folder + kName);
  for (const std::string& local : LocalFolders()) {
    if (DistrustOf(local).empty()) consider(local + NameElsewhere(folder));
  }
  return last;
}

}  // namespace gpuguard::log

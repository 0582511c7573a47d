#include "log/markers.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <new>

#include "base/descriptor.h"
#include "base/settings.h"
#include "base/text.h"
#include "log/folder.h"
#include "log/shared_memory.h"

namespace gpuguard::log {
namespace {

constexpr char kTmpfs[] = "/dev/shm";
constexpr char kSuffix[] = ".markers";
constexpr int kQuietly = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;

// Made of numbers only, so that a stranger's log cannot lead elsewhere.
std::string PathFor(const Header& header, unsigned owner) {
  return Cat(UserFolder(kTmpfs, owner), '/', header.pid, '-', header.start_ns, kSuffix);
}

size_t SizeIn(const Header& header) { return header.sections[kMarkers].capacity; }

// The file holds the markers, a zero byte, and the path of their log.
void* Create(const std::string& path, size_t size, const std::string& log_path) {
  const Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | kQuietly, 0600));
  if (!file) return MAP_FAILED;
  flock(file.get(), LOCK_EX);
  void* memory = WriteAll(file.get(), std::string(size + 1, '\0') + log_path) == 0
                     ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0)
                     : MAP_FAILED;
  if (memory == MAP_FAILED) unlink(path.c_str());
  return memory;
}

bool IsFileOf(unsigned owner, const Descriptor& file, size_t least_size) {
  struct stat status {};
  return file && fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) &&
         status.st_uid == owner && static_cast<size_t>(status.st_size) >= least_size;
}

// With no `log_path`, takes the one that the file names.
void Settle(const std::string& path, std::string log_path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | kQuietly));
  if (!IsFileOf(geteuid(), file, 0) || flock(file.get(), LOCK_SH | LOCK_NB) != 0) return;
  const std::string content = ReadStart(path, kMaxLogSize / 64);
  // An empty one has only just been made.
  if (content.empty()) return;
  const bool named = log_path.empty();
  if (named) log_path = content.substr(content.rfind('\0') + 1);

  const Descriptor log(open(log_path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK));
  Header header;
  // Another release's markers are left to it.
  if (log && pread(log.get(), &header, sizeof header, 0) > 0 && header.version != kVersion) return;
  const bool merged =
      log && pread(log.get(), &header, sizeof header, 0) == sizeof header &&
      IsFileOf(geteuid(), log, header.file_size) &&
      header.sections[kMarkers].offset < header.file_size && PathFor(header, geteuid()) == path &&
      SizeIn(header) <= content.size() &&
      lseek(log.get(), static_cast<off_t>(header.sections[kMarkers].offset), SEEK_SET) > 0 &&
      WriteAll(log.get(), content.substr(0, SizeIn(header))) == 0;
  if (merged || named) unlink(path.c_str());
}

void SettleAll(const std::string& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir(folder.c_str()), closedir);
  for (const dirent* entry = nullptr; entries && (entry = readdir(entries.get())) != nullptr;) {
    if (std::string_view(entry->d_name).ends_with(kSuffix)) {
      Settle(Cat(folder, '/', entry->d_name), "");
    }
  }
}

}  // namespace

std::optional<uint64_t> LandedMarker(std::span<const char> markers, const Stream& stream,
                                     size_t slot) {
  if (stream.marked == 0 || MarkerOffset(slot + 1) > markers.size()) return std::nullopt;
  const uint32_t low_bits = Acquire(reinterpret_cast<const uint32_t*>(markers.data())[slot]);
  const uint64_t known = EndMarker(stream.proved);
  const uint64_t marker = known + static_cast<int32_t>(low_bits - static_cast<uint32_t>(known));
  return marker <= StartMarker(Acquire(stream.submitted)) ? std::optional(marker) : std::nullopt;
}

MarkerFile::MarkerFile(const Header& header, const std::string& log_path) {
  const size_t size = SizeIn(header);
  void* memory = MAP_FAILED;
  const std::string folder = UserFolder(kTmpfs);
  if (!log_path.empty() && PrepareFolder(folder).empty()) {
    SettleAll(folder);
    path_ = PathFor(header, geteuid());
    memory = Create(path_, size, log_path);
  }
  if (memory == MAP_FAILED) {
    path_.clear();
    memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  }
  if (memory == MAP_FAILED) throw std::bad_alloc();
  // In a child it would hold the lock too.
  madvise(memory, size, MADV_DONTFORK);
  markers_ = {static_cast<char*>(memory), size};
}

std::span<char> MarkerFile::MapAgain() const {
  void* memory = mremap(markers_.data(), 0, markers_.size(), MREMAP_MAYMOVE);
  return memory != MAP_FAILED ? std::span(static_cast<char*>(memory), markers_.size())
                              : std::span<char>();
}

void MarkerFile::Unlink() const {
  if (!path_.empty()) unlink(path_.c_str());
}

std::shared_ptr<const char> MapMarkerFile(const Header& header, unsigned owner) {
  if (!DistrustOf(UserFolder(kTmpfs, owner), owner).empty()) return nullptr;
  const size_t size = SizeIn(header);
  const Descriptor file(open(PathFor(header, owner).c_str(), O_RDONLY | kQuietly));
  if (!IsFileOf(owner, file, size)) return nullptr;
  void* memory = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return nullptr;
  return {static_cast<char*>(memory), [size](char* at) { munmap(at, size); }};
}

void SettleMarkers(const Header& header, const std::string& path) {
  Settle(PathFor(header, geteuid()), path);
}

}  // namespace gpuguard::log

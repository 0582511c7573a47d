#include "log/copies.h"

#include <alloca.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <climits>
#include <cstdio>
#include <cstring>

#include "base/descriptor.h"
#include "base/plain_path.h"
#include "log/file_id.h"
#include "log/shared_memory.h"
#include "log/space.h"

namespace gpuguard::log {
namespace {

std::string_view BytesOf(const Header& header) {
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

Header HeaderOf(std::span<const char> log) {
  Header header;
  std::memcpy(&header, log.data(), sizeof header);
  return header;
}

// The last block is always written, which gives the file its size.
int WriteBody(int descriptor, std::span<const char> log, bool with_holes) {
  const auto write = [&](size_t at, size_t size) {
    return WriteAll(descriptor, std::string_view(log.data() + at, size));
  };
  if (!with_holes) return write(sizeof(Header), log.size() - sizeof(Header));
  const size_t last = std::max((log.size() - 1) / kBlockSize * kBlockSize, kHeaderSize);
  int error = write(sizeof(Header), kHeaderSize - sizeof(Header));
  for (size_t at = kHeaderSize; at < log.size() && error == 0;) {
    at += LeadingBlocks(log.subspan(at, last - at), true);
    const size_t used =
        at == last ? log.size() - last : LeadingBlocks(log.subspan(at, last - at), false);
    error = lseek(descriptor, static_cast<off_t>(at), SEEK_SET) < 0 ? errno : write(at, used);
    at += used;
  }
  return error;
}

int WriteNewFile(const char* path, std::span<const char> log, CopyMarks marks, bool with_holes) {
  const int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (descriptor < 0) return errno;
  Header header = HeaderOf(log);
  header.origin.copy = marks.kind;
  header.end_signal = marks.end_signal;
  header.file_id = marks.own ? FileIdOf(descriptor) : 0;
  int error = WriteAll(descriptor, BytesOf(header));
  if (error == 0) error = WriteBody(descriptor, log, with_holes);
  // A network file system may report a failed write only now.
  if (close(descriptor) != 0 && error == 0) error = errno;
  if (error != 0) unlink(path);
  return error;
}

}  // namespace

std::optional<uid_t> OwnerOfFile(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_uid;
}

bool MayBeOriginalOf(const std::string& path, const Identity& copy) {
  if (!path.ends_with(kExtension) || !IsPlainPath(path)) return false;
  const std::optional<uid_t> owner = OwnerOfFile(path);
  return owner && owner == OwnerOfFile(copy.path);
}

bool IsOriginalOf(const Identity& log, const Identity& copy) {
  return log.copy == Copy::kOriginal && log.process() == copy.process();
}

std::optional<Glance> GlanceAtOriginal(const std::string& path, const Identity& copy) {
  if (!MayBeOriginalOf(path, copy)) return std::nullopt;
  std::optional<Glance> original = GlanceAt(path);
  return original && IsOriginalOf(original->identity, copy) ? original : std::nullopt;
}

int WriteCopy(const std::string& path, std::span<const char> log, CopyMarks marks) noexcept {
  // PATH.THREAD.part, on as little stack as it takes: a signal handler may have only a few pages.
  constexpr size_t kLongestNumber = 20;
  if (path.size() > PATH_MAX) return ENAMETOOLONG;
  auto* partial = static_cast<char*>(alloca(path.size() + 1 + kLongestNumber + sizeof kUnfinished));
  char* end = std::ranges::copy(path, partial).out;
  *end++ = '.';
  end = std::to_chars(end, end + kLongestNumber, syscall(SYS_gettid)).ptr;
  std::ranges::copy(kUnfinished, end);

  int error = WriteNewFile(partial, log, marks, true);
  // An object store may take a file only from its start to its end.
  if (error != 0 && !MeansNoRoom(error)) {
    error = WriteNewFile(partial, log, marks, false);
  }
  if (error != 0 || rename(partial, path.c_str()) == 0) return error;
  error = errno;
  unlink(partial);
  return error;
}

std::string Abstract(std::span<const char> log) {
  Header header = HeaderOf(log);
  const Section process = header.sections[kProcess];
  header.sections = {};
  header.sections[kProcess] = process;
  header.newest_notice = kNone;
  header.file_size = process.offset + process.capacity;
  return std::string(BytesOf(header)).append(&log[sizeof header], header.file_size - sizeof header);
}

std::optional<Glance> OriginalOf(const Identity& copy) {
  return copy.state == State::kUnknown ? GlanceAtOriginal(copy.live_path, copy) : std::nullopt;
}

}  // namespace gpuguard::log

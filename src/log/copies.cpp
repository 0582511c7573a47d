#include "log/copies.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "log/birthmark.h"
#include "support/descriptor.h"
#include "support/plain_path.h"
#include "support/text.h"

namespace gpuguard::log {
namespace {

std::optional<uid_t> OwnerOfFile(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_uid;
}

std::string_view BytesOf(const Header& header) {
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

Header HeaderOf(std::span<const char> log) {
  Header header;
  std::memcpy(&header, log.data(), sizeof header);
  return header;
}

}  // namespace

int WriteCopy(const std::string& path, std::span<const char> log, Copy kind, bool own) {
  Header header = HeaderOf(log);
  header.origin.copy = kind;
  const std::string partial = Cat(path, '.', syscall(SYS_gettid), ".part");
  const int descriptor =
      open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (descriptor < 0) return errno;
  header.birthmark = own ? BirthmarkOf(descriptor) : 0;
  int error = WriteAll(descriptor, BytesOf(header));
  if (error == 0) {
    error = WriteAll(descriptor, std::string_view(log.data(), log.size()).substr(sizeof header));
  }
  // A network file system may report a failed write only now.
  if (close(descriptor) != 0 && error == 0) error = errno;
  if (error == 0 && rename(partial.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(partial.c_str());
  return error;
}

std::string Abstract(std::span<const char> log) {
  Header header = HeaderOf(log);
  const Section heap = header.sections[kHeap];
  header.sections = {};
  header.sections[kHeap] = {kHeaderSize, 1, static_cast<uint32_t>(heap.used), heap.used};
  header.file_size = kHeaderSize + heap.used;
  std::string bytes(BytesOf(header));
  bytes.resize(kHeaderSize);
  return bytes.append(log.data() + heap.offset, heap.used);
}

std::optional<Glance> OriginalOf(const Identity& copy) {
  // A stranger's log must not lead to any other file.
  if (copy.state != State::kUnknown || !copy.live_path.ends_with(kExtension) ||
      !IsPlainPath(copy.live_path)) {
    return std::nullopt;
  }
  const std::optional<uid_t> owner = OwnerOfFile(copy.live_path);
  if (!owner || owner != OwnerOfFile(copy.path)) return std::nullopt;
  std::optional<Glance> original = GlanceAt(copy.live_path);
  const bool same = original && original->identity.copy == Copy::kOriginal &&
                    original->identity.process() == copy.process();
  return same ? original : std::nullopt;
}

Identity Freshest(Identity log) {
  const std::optional<Glance> original = OriginalOf(log);
  if (!original) return log;
  if (!original->unlocked || OwnerOfFile(log.path) != geteuid()) return original->identity;
  try {
    // Reading it also moves its markers in.
    const Snapshot whole = ReadFile(original->identity.path, Parts::kWithoutEvents);
    const bool own = whole.heap.reach() == Reach::kSources;
    if (WriteCopy(log.path, whole.memory, Copy::kFinal, own) != 0) return original->identity;
  } catch (const ReadError&) {
    return log;
  }
  const std::optional<Glance> fresh = GlanceAt(log.path);
  return fresh ? fresh->identity : original->identity;
}

}  // namespace gpuguard::log

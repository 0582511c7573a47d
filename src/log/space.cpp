#include "log/space.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <new>
#include <vector>

#include "base/descriptor.h"
#include "base/settings.h"

namespace gpuguard::log {

uint64_t Volume::Margin() const { return std::min(total / 8, uint64_t{128} << 20); }

uint64_t Volume::LogSize(uint64_t wanted) const {
  if (free >= FreeNeededFor(wanted)) return wanted;
  if (free >= FreeNeededFor(kMinLogSize)) return std::bit_floor((free - Margin()) / 2);
  // Where others have used up the margin, the smallest log makes no difference to them.
  return free >= 8 * kMinLogSize ? kMinLogSize : 0;
}

std::optional<Volume> VolumeOf(const std::string& folder) {
  struct statvfs status {};
  if (statvfs(folder.c_str(), &status) != 0 || status.f_blocks == 0) return std::nullopt;
  return Volume{status.f_blocks * status.f_frsize, status.f_bavail * status.f_frsize};
}

size_t LeadingBlocks(std::span<const char> bytes, bool blank) noexcept {
  size_t at = 0;
  while (at < bytes.size()) {
    const size_t size = std::min(kBlockSize, bytes.size() - at);
    const char* block = bytes.data() + at;
    if (blank != (block[0] == 0 && std::memcmp(block, block + 1, size - 1) == 0)) break;
    at += size;
  }
  return at;
}

bool ReleaseBlankBlocks(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  std::vector<char> buffer(64 * kBlockSize);
  off_t at = 0;
  off_t blank_from = 0;
  const auto release = [&] {
    return at == blank_from || fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                         blank_from, at - blank_from) == 0;
  };
  for (ssize_t got = 0; file && (got = pread(file.get(), buffer.data(), buffer.size(), at)) > 0;) {
    for (std::span<const char> rest(buffer.data(), got); !rest.empty();) {
      const size_t blank = LeadingBlocks(rest, true);
      const size_t used = LeadingBlocks(rest.subspan(blank), false);
      rest = rest.subspan(blank + used);
      at += static_cast<off_t>(blank);
      if (used == 0) continue;
      if (!release()) return false;
      blank_from = at += static_cast<off_t>(used);
    }
  }
  return release();
}

void CoverHoles(int descriptor, std::span<char> mapping) {
  // A process may have only so many mappings.
  constexpr int kMostHoles = 8192;
  const off_t page = sysconf(_SC_PAGESIZE);
  const auto size = static_cast<off_t>(mapping.size());
  off_t at = 0;
  for (int holes = 0; holes < kMostHoles && at < size; ++holes) {
    const off_t hole = lseek(descriptor, at, SEEK_HOLE);
    if (hole < 0 || hole >= size) return;
    at = lseek(descriptor, hole, SEEK_DATA);
    if (at < 0 && errno != ENXIO) return;
    if (at < 0 || at > size) at = size;
    const off_t begin = (hole + page - 1) / page * page;
    const off_t end = at / page * page;
    if (begin < end && mmap(mapping.data() + begin, end - begin, PROT_READ,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
      throw std::bad_alloc();
    }
  }
}

}  // namespace gpuguard::log

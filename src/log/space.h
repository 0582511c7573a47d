#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

// What a log may take of its volume, and how it gives back what it has not used.
namespace gpuguard::log {

struct Volume {
  uint64_t total = 0;
  uint64_t free = 0;

  // What is left to other programs.
  uint64_t Margin() const;
  // A new log takes half of the rest at most, so that a crowd of them never fills the volume.
  uint64_t FreeNeededFor(uint64_t log_size) const { return Margin() + 2 * log_size; }
  // `wanted`, or less if there is little room, or 0.
  uint64_t LogSize(uint64_t wanted) const;
};

// Nothing if the file system does not say.
std::optional<Volume> VolumeOf(const std::string& folder);

inline bool MeansNoRoom(int error) { return error == ENOSPC || error == EDQUOT; }

// Never more than the file's length, whatever its file system adds.
inline uint64_t BytesOnDisk(const struct stat& file) {
  return std::min<uint64_t>(file.st_blocks * 512, file.st_size);
}

inline constexpr size_t kBlockSize = 4096;
// How many bytes at the start lie in blocks that are all zeros, or in blocks that are not.
// Async-signal-safe.
size_t LeadingBlocks(std::span<const char> bytes, bool blank) noexcept;

// Makes holes of the blank blocks of a log that nobody writes any more. Its content stays the same.
// False if the file system cannot.
bool ReleaseBlankBlocks(const std::string& path);

// On tmpfs, a read of a hole through a mapping takes space, or is a SIGBUS if there is none. This
// maps zeros over the holes of a file that nobody writes any more.
void CoverHoles(int descriptor, std::span<char> mapping);

}  // namespace gpuguard::log

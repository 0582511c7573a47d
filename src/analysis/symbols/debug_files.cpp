#include "analysis/symbols/debug_files.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "analysis/symbols/paths.h"
#include "base/build_id.h"
#include "base/text.h"

namespace gpuguard::symbols {
namespace {

constexpr std::array<uint32_t, 256> kCrcTable = [] {
  std::array<uint32_t, 256> table = {};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0xedb88320 : 0);
    table[byte] = crc;
  }
  return table;
}();

uint32_t Crc32(const ElfFile& file) {
  constexpr uint64_t kChunk = 1 << 16;
  uint32_t crc = UINT32_MAX;
  for (uint64_t done = 0; done < file.stamp().size; done += kChunk) {
    for (const unsigned char byte : file.Read(done, std::min(kChunk, file.stamp().size - done))) {
      crc = kCrcTable[(crc ^ byte) & 0xff] ^ (crc >> 8);
    }
  }
  return ~crc;
}

bool HasBuildId(const std::string& path, const std::string& build_id) {
  const ElfFile file(path);
  return file.valid() && file.BuildId() == build_id;
}

bool HasCrc(const std::string& path, uint32_t crc) {
  const ElfFile file(path);
  return file.valid() && Crc32(file) == crc;
}

std::optional<std::string> FindByBuildId(const std::string& build_id, const std::string& root) {
  if (build_id.empty()) return std::nullopt;
  std::string path =
      Cat(root, "/.build-id/", build_id.substr(0, 2), '/', build_id.substr(2), ".debug");
  if (!HasBuildId(path, build_id)) return std::nullopt;
  return path;
}

}  // namespace

std::optional<std::string> FindDebugFile(const ElfFile& file, const std::string& path,
                                         const std::string& root) {
  if (file.Section(".debug_info") != nullptr || file.Section(".zdebug_info") != nullptr)
    return path;
  const std::string build_id = file.BuildId();
  if (auto found = FindByBuildId(build_id, root)) return found;

  // A file name, padding, and the checksum of that file.
  const Elf64_Shdr* section = file.Section(".gnu_debuglink");
  const std::string link = section != nullptr ? file.Read(*section) : std::string();
  uint32_t crc = 0;
  if (link.size() <= sizeof(crc)) return std::nullopt;
  std::memcpy(&crc, link.data() + link.size() - sizeof(crc), sizeof(crc));
  const std::string folder = FolderOf(path);
  for (const std::string& place : {folder, folder + "/.debug", root + folder}) {
    std::string candidate = Cat(place, '/', link.c_str());
    if (candidate == path) continue;
    if (build_id.empty() ? HasCrc(candidate, crc) : HasBuildId(candidate, build_id))
      return candidate;
  }
  return std::nullopt;
}

std::optional<std::string> FindSharedDebugFile(const std::string& link, const std::string& path,
                                               const std::string& root) {
  // A path, a zero, and the build id of that file.
  const size_t zero = link.find('\0');
  if (zero == std::string::npos) return std::nullopt;
  const std::string build_id = HexDigits(std::string_view(link).substr(zero + 1));
  std::string named = JoinPath(FolderOf(RealPath(path)), link.c_str());
  if (HasBuildId(named, build_id)) return named;
  return FindByBuildId(build_id, root);
}

}  // namespace gpuguard::symbols

#include "base/mappings.h"

#include <cstdlib>
#include <string_view>

#include "base/descriptor.h"
#include "base/text.h"

namespace gpuguard {

std::vector<Mapping> ReadMappings() {
  constexpr std::string_view kEscapedNewline = "\\012";
  std::vector<Mapping> mappings;
  // Not through stdio, whose list of files another thread may hold locked for good.
  const std::string maps = ReadStart("/proc/self/maps", SIZE_MAX);
  for (size_t start = 0, end = 0; (end = maps.find('\n', start)) != maps.npos; start = end + 1) {
    const std::string_view line(&maps[start], end - start);
    Mapping& mapping = mappings.emplace_back();
    char* rest = nullptr;
    mapping.begin = std::strtoull(&maps[start], &rest, 16);
    if (*rest == '-') mapping.end = std::strtoull(rest + 1, &rest, 16);
    const std::string_view permissions = line.substr(rest - line.data(), 5);
    mapping.readable = Contains(permissions, "r");
    mapping.executable = Contains(permissions, "x");
    std::string& path = mapping.path;
    if (const size_t slash = line.find('/'); slash != line.npos) path = line.substr(slash);
    for (size_t at = 0; (at = path.find(kEscapedNewline, at)) != path.npos;) {
      path.erase(at, kEscapedNewline.size() - 1)[at] = '\n';
    }
  }
  return mappings;
}

}  // namespace gpuguard

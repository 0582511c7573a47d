#include "analysis/symbols/paths.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "base/text.h"

namespace gpuguard::symbols {

std::string FolderOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<size_t>(slash, 1));
}

std::string RealPath(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(realpath(path.c_str(), nullptr), std::free);
  return real ? real.get() : path;
}

std::string JoinPath(std::string_view folder, std::string_view path) {
  std::string whole = path.starts_with('/') || folder.empty() ? Cat(path) : Cat(folder, '/', path);
  const bool absolute = whole.starts_with('/');
  // After a link, ".." is not the folder that the text suggests.
  if (absolute && Contains(whole, "/../")) whole = RealPath(whole);

  std::vector<std::string_view> parts;
  for (std::string_view rest = whole; !rest.empty();) {
    const std::string_view part = rest.substr(0, rest.find('/'));
    rest.remove_prefix(std::min(rest.size(), part.size() + 1));
    if (part == ".." && !parts.empty() && parts.back() != "..") {
      parts.pop_back();
    } else if (!part.empty() && part != ".") {
      parts.push_back(part);
    }
  }
  std::string joined;
  for (const std::string_view part : parts) {
    if (absolute || !joined.empty()) joined += '/';
    joined += part;
  }
  return joined;
}

}  // namespace gpuguard::symbols

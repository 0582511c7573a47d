#pragma once

#include <string>
#include <string_view>

// std::filesystem is avoided: it would bring locales, and their static objects, into the preload.
namespace gpuguard::symbols {

std::string FolderOf(const std::string& path);

// With links followed; `path` itself if it does not exist.
std::string RealPath(const std::string& path);

// `path` as seen from `folder`, without "." and "..". Neither has to exist on this machine.
std::string JoinPath(std::string_view folder, std::string_view path);

}  // namespace gpuguard::symbols

#pragma once

#include <unistd.h>

#include <array>
#include <string>

namespace gpuguard::log {

// `gpuguard-UID` inside `parent`.
std::string UserFolder(const std::string& parent, unsigned user = geteuid());
// The user's folder in the temporary folder.
std::string DefaultFolder();
// The user's folders that may be on this machine, the best first.
std::array<std::string, 3> LocalFolders();
// Where logs go when `setting` is the value of GPUGUARD_DIR. In a folder that is someone else's,
// or that everyone can write to, each user gets a folder of their own.
std::string FolderFor(const std::string& setting);

// Why `folder` cannot be taken for the user's own, or an empty string.
std::string DistrustOf(const std::string& folder, unsigned user = geteuid());
// Makes the folder and its parents, and checks that it is the user's. Returns why not, if not.
std::string PrepareFolder(const std::string& folder);
// With links resolved; as it was if it does not exist.
std::string Absolute(const std::string& folder);
inline std::string FolderOf(const std::string& path) { return path.substr(0, path.rfind('/')); }
bool IsOnNetwork(const std::string& folder);

}  // namespace gpuguard::log

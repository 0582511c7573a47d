#pragma once

#include <unistd.h>

#include <string>

namespace gpuguard::log {

// `gpuguard-UID` inside `parent`.
std::string UserFolder(const std::string& parent, unsigned user = geteuid());
// The user's folder in the temporary folder.
std::string DefaultFolder();
// Where logs go when `setting` is the value of GPUGUARD_DIR. In a folder that is someone else's,
// or that everyone can write to, each user gets a folder of their own.
std::string FolderFor(const std::string& setting);

// Why `folder` cannot be taken for the user's own, or an empty string.
std::string DistrustOf(const std::string& folder, unsigned user = geteuid());
// Makes the folder and its parents, and checks that it is the user's. Returns why not, if not.
std::string PrepareFolder(const std::string& folder);
bool IsOnNetwork(const std::string& folder);

}  // namespace gpuguard::log

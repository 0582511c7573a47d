#include "log/folder.h"

#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <memory>

#include "base/descriptor.h"
#include "base/text.h"

namespace gpuguard::log {
namespace {

// With one, even lstat follows a link.
std::string WithoutEndSlashes(const std::string& folder) {
  return folder.substr(0, std::max<size_t>(folder.find_last_not_of('/') + 1, 1));
}

bool IsUserFolder(const std::string& folder, unsigned user) {
  return WithoutEndSlashes(folder).ends_with(UserFolder("/", user));
}

}  // namespace

std::string UserFolder(const std::string& parent, unsigned user) {
  return Cat(parent, parent.ends_with('/') ? "" : "/", "gpuguard-", user);
}

std::string DefaultFolder() {
  const char* temporary = getenv("TMPDIR");
  return UserFolder(temporary != nullptr && *temporary != '\0' ? temporary : "/tmp");
}

std::array<std::string, 3> LocalFolders() {
  return {DefaultFolder(), UserFolder("/tmp"), UserFolder("/dev/shm")};
}

std::string FolderFor(const std::string& setting) {
  if (setting.empty()) return DefaultFolder();
  struct stat status {};
  const bool shared = stat(setting.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
                      (status.st_uid != geteuid() || (status.st_mode & S_IWOTH) != 0);
  return shared ? UserFolder(setting) : setting;
}

std::string DistrustOf(const std::string& folder, unsigned user) {
  struct stat link {};
  struct stat target {};
  if (lstat(WithoutEndSlashes(folder).c_str(), &link) != 0) return ErrorText(errno);
  // A folder that the user named may be a link of theirs, but we chose this name, in a place where
  // anyone can put things.
  if (S_ISLNK(link.st_mode) && IsUserFolder(folder, user)) return "it is a symbolic link";
  if (stat(folder.c_str(), &target) != 0) return ErrorText(errno);
  if (!S_ISDIR(target.st_mode)) return ErrorText(ENOTDIR);
  if (target.st_uid != user || (link.st_uid != user && link.st_uid != 0)) {
    return "it belongs to another user";
  }
  return {};
}

std::string PrepareFolder(const std::string& folder) {
  for (size_t slash = folder.find('/', 1); slash != std::string::npos && slash + 1 < folder.size();
       slash = folder.find('/', slash + 1)) {
    mkdir(folder.substr(0, slash).c_str(), 0777);
  }
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) return ErrorText(errno);
  std::string distrust = DistrustOf(folder);
  // What others can write to, they can fill with logs and markers of their own making.
  struct stat status {};
  if (distrust.empty() && IsUserFolder(folder, geteuid()) && stat(folder.c_str(), &status) == 0 &&
      (status.st_mode & S_IWOTH) != 0) {
    chmod(folder.c_str(), 0700);
  }
  return distrust;
}

std::string Absolute(const std::string& folder) {
  const std::unique_ptr<char, decltype(&free)> path(realpath(folder.c_str(), nullptr), &free);
  return path ? path.get() : folder;
}

bool IsOnNetwork(const std::string& folder) {
  constexpr std::array<uint32_t, 14> kNetworkTypes = {
      0x6969,      // NFS
      0x517b,      // SMB
      0xff534d42,  // CIFS
      0xfe534d42,  // SMB2
      0x0bd00bd0,  // Lustre
      0x47504653,  // GPFS
      0x19830326,  // BeeGFS
      0x00c36400,  // Ceph
      0x18031977,  // WekaFS
      0xaad7aaea,  // PanFS
      0x5346414f,  // OpenAFS
      0x6b414653,  // kAFS
      0x01021997,  // 9P
      0x65735546,  // FUSE, which is how object stores are mounted
  };
  struct statfs status {};
  return statfs(folder.c_str(), &status) == 0 &&
         std::ranges::count(kNetworkTypes, static_cast<uint32_t>(status.f_type)) != 0;
}

}  // namespace gpuguard::log

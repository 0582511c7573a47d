#include "base/bundled.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include <new>

#include "base/modules.h"
#include "base/text.h"

namespace gpuguard {

// By its whole path: a RUNPATH on a preload would change where the host's libraries come from.
void* OpenBundled(const char* name) noexcept try {
  const auto own = ModuleAt(reinterpret_cast<uintptr_t>(&OpenBundled));
  if (!own) return nullptr;
  const std::string& own_path = own->file.path;
  const std::string path = Cat(own_path.substr(0, own_path.rfind('/') + 1), name);
  // Our file may have been copied to a folder that anyone can write to.
  struct stat ours {};
  struct stat beside {};
  if (stat(own_path.c_str(), &ours) != 0 || lstat(path.c_str(), &beside) != 0 ||
      ours.st_uid != beside.st_uid) {
    return nullptr;
  }
  return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
} catch (const std::bad_alloc&) {
  return nullptr;
}

}  // namespace gpuguard

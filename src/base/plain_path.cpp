#include "base/plain_path.h"

#include <fcntl.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/descriptor.h"

namespace gpuguard {

bool IsPlainPath(const std::string& path) {
  constexpr std::array<uint32_t, 7> kActiveTypes = {
      0x0187,      // autofs, where /net/HOST mounts that host
      0x5346414f,  // OpenAFS and kAFS, which do the same
      0x6b414653,
      0x9fa0,      // proc
      0x62656572,  // sysfs
      0x64626720,  // debugfs
      0x74726163,  // tracefs
  };
  if (!path.starts_with('/') || path.find('\0') != std::string::npos) return false;
  // A step at a time: O_PATH neither opens nor mounts the last part of a path.
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const Descriptor step(open(path.substr(0, end).c_str(), O_PATH | O_CLOEXEC));
    struct statfs status {};
    if (!step || fstatfs(step.get(), &status) != 0 ||
        std::ranges::count(kActiveTypes, static_cast<uint32_t>(status.f_type)) != 0) {
      return false;
    }
  }
  return true;
}

}  // namespace gpuguard

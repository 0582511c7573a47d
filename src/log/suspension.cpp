#include "log/suspension.h"

#include <cstdlib>
#include <memory>

#include "base/descriptor.h"
#include "base/text.h"

namespace gpuguard::log {

bool IsSuspended(pid_t writer, const std::string& path) {
  // The state follows the command's name, which may itself hold brackets.
  const std::string status = ReadStart(Cat("/proc/", writer, "/stat"), 512);
  const size_t name_end = status.rfind(") ");
  if (name_end == std::string::npos || !StartsWithAny(status.substr(name_end + 2), {"T", "t"})) {
    return false;
  }
  // In another namespace, the number is some other process's.
  const std::unique_ptr<char, decltype(&free)> real(realpath(path.c_str(), nullptr), &free);
  return real && Contains(ReadStart(Cat("/proc/", writer, "/maps"), size_t{64} << 20),
                          BaseName(real.get()));
}

}  // namespace gpuguard::log

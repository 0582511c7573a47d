#include "log/machine.h"

#include <sys/utsname.h>

#include "base/descriptor.h"
#include "base/text.h"

namespace gpuguard::log {

std::string HostName() {
  utsname system{};
  return uname(&system) == 0 ? system.nodename : "unknown";
}

std::string BootId() { return std::string(Trim(ReadStart("/proc/sys/kernel/random/boot_id", 64))); }

}  // namespace gpuguard::log

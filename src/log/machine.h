#pragma once

#include <string>

namespace gpuguard::log {

std::string HostName();
// The same in every container on one machine, until it restarts. Empty if /proc does not say.
std::string BootId();

}  // namespace gpuguard::log

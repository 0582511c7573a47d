#pragma once

#include <sys/types.h>

#include <string>

namespace gpuguard::log {

// Whether the live writer of the log at `path` is stopped, by a signal or a debugger. False if that
// cannot be told, as from another PID namespace.
bool IsSuspended(pid_t writer, const std::string& path);

}  // namespace gpuguard::log

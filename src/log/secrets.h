#pragma once

#include <string>
#include <string_view>

// Replaces passwords, tokens and keys with asterisks. secret_names.cpp lists the spellings.
namespace gpuguard::log {

inline constexpr size_t kLongestCommand = 1024;

// From arguments that each end in a zero byte, as in /proc/PID/cmdline, to one line for the log.
std::string RedactArguments(std::string_view arguments);
// For such a line from a log, which the first release wrote unredacted.
std::string RedactCommand(std::string_view command);
// Hides only what is written out: `token = next(stream)` is code, and no secret.
std::string RedactSource(std::string_view line);

}  // namespace gpuguard::log

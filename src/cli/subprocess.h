#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gpuguard::cli {

// The file that a shell would run for `name`, or an empty string.
std::string FindProgram(const std::string& name);

// Replaces this process. If it cannot, it says why and exits as a shell would, with 126 or 127.
[[noreturn]] void Exec(std::vector<std::string> command);

struct Captured {
  bool succeeded = false;
  std::string out;
  std::string err;
};

// Runs a short command, with these NAME=value added to the environment. It gets a minute.
Captured Capture(const std::vector<std::string>& command, std::vector<std::string> variables = {});

}  // namespace gpuguard::cli

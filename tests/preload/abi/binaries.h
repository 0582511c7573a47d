#pragma once

#include <string>
#include <vector>

#include "tests/support/process.h"

// Finding the vendors' files, and reading binaries. All of these throw when they fail.
namespace gpuguard::test {

// A path under DOWNLOADS_DIR that must exist. It may hold wildcards.
std::string Download(const std::string& pattern);
// A path in the real clients' site-packages.
std::string ClientFile(const std::string& relative);
std::string RealDriver();

std::vector<std::string> Lines(const std::string& text);
// The standard output of a command that must succeed.
std::vector<std::string> OutputOf(const Command& command, const Environment& environment = {});

struct Symbol {
  std::string name;
  std::string version;
  bool is_default;  // Or has no version.
};

std::vector<Symbol> ExportsOf(const std::string& library);

}  // namespace gpuguard::test

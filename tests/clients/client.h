#pragma once

#include <cstdlib>

#include "tests/support/guarded.h"

namespace gpuguard::test {

inline std::string Download(const std::string& name) {
  const char* downloads = std::getenv("DOWNLOADS_DIR");
  return (downloads != nullptr ? downloads : SourcePath("build")) + "/" + name;
}

// A command that runs a script of the project's in the environment that scripts/test --all makes.
inline Command Client(const std::string& script, const Command& arguments = {}) {
  Command command = {Download("clients/bin/python"), SourcePath(script)};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

}  // namespace gpuguard::test

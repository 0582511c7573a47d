#pragma once

#include <string>
#include <vector>

#include "tests/support/process.h"

namespace gpuguard::test {

// One command, run without the preload and then with it. Throws unless both runs succeed, with the
// same standard error.
class PairedRun {
 public:
  explicit PairedRun(const Command& command, Environment environment = {});

  const std::vector<std::string>& bare() const { return bare_; }
  const std::vector<std::string>& guarded() const { return guarded_; }

  // These two throw if the run left no log.
  std::vector<std::string> Notices() const;
  // "API STATUS" for each recorded call.
  std::vector<std::string> Events() const;

 private:
  TempDir folder_;
  std::vector<std::string> bare_;
  std::vector<std::string> guarded_;
};

// Runs probe.cpp.
class Probe {
 public:
  Probe(const std::string& library, const std::vector<std::string>& requests);
  const Command& command() const { return command_; }

 private:
  TempDir folder_;
  Command command_;
};

// Puts the real driver on the search path, and hides any GPU from it.
Environment WithRealDriver();

}  // namespace gpuguard::test

#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/process.h"

namespace gpuguard::test {

using Json = nlohmann::json;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;
using Names = std::vector<std::string>;

// Runs programs as a user would: under the preload, on the simulated GPU, with a log folder of
// their own.
class Guarded : public testing::Test {
 protected:
  // `flags` are for scripts/simulate. A program named NAME_hip6 is NAME_hip on HIP 6.
  static Command Simulated(const Command& command, const Command& flags = {});
  Environment Preloaded(Environment environment = {}) const;
  Result Run(const Command& command, const Environment& environment = {},
             const Command& flags = {});
  static Result RunUnguarded(const Command& command, const Command& flags = {});

  // The gpuguard command, with GPUGUARD_DIR set. TEST_CLI names another build of it.
  Result Cli(Command arguments) const;
  // These are of the newest run's first process.
  Json ProcessReport() const;
  Json Findings() const { return ProcessReport()["findings"]; }
  Json OnlyFinding(const std::string& kind) const;
  std::vector<Json> Events() const;
  std::vector<Json> EventsOfKind(const std::string& kind) const;
  std::vector<std::string> LogFiles() const;

  TempDir folder_;
};

// The value of LD_PRELOAD that loads the product. TEST_PRELOAD overrides it.
std::string Preload();
std::string Scenario(const std::string& name);
// The endings of a scenario's names: "cuda", "hip" and, once scripts/test --all has fetched that
// runtime, "hip6".
Names Builds();
Names HipBuilds();
Names EveryBuild();  // With "static" too.
// What the names of that build's calls start with.
std::string ApiPrefix(const std::string& build);
// For a program of any other name: the flags that make scripts/simulate give it that build's HIP.
Command FlagsFor(const std::string& build);
// "NAME:LINE" of the line that is LABEL, or ends in "site: LABEL". A bare name is a scenario's.
std::string SiteOf(const std::string& source, const std::string& label);
// "NAME:LINE" of a frame in a report.
std::string PlaceOf(const Json& frame);
// The suspects' kernels, without their parameters.
Names SuspectsOf(const Json& finding);
size_t Occurrences(const std::string& text, const std::string& part);

}  // namespace gpuguard::test

// A program that nvcc built, run through scripts/simulate.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "tests/support/process.h"

namespace gpuguard::sim {
namespace {

using testing::HasSubstr;

test::Result Simulate(test::Command arguments, const test::Environment& environment = {}) {
  arguments.insert(arguments.begin(), test::SourcePath("scripts/simulate"));
  test::Environment all = {{"SIMGPU_FAULT", ""}, {"LD_AUDIT", ""}};
  all.insert(environment.begin(), environment.end());
  return test::RunCommand(arguments, all);
}

std::string Program() { return test::BuildPath("tests/sim/tests/kernels"); }

TEST(Twins, BehaveAsOnAGpu) {
  const std::map<std::string, std::string> expected = {
      {"compute", "start 16384 0 0"},    {"overrun", "start 0 700"},
      {"null", "start 0 700"},           {"misaligned", "start 0 716"},
      {"assert", "start 0 710"},         {"shape", "start 9 0"},
      {"foreign-memory", "start 0 700"}, {"host-flag", "start 600 0 0"},
      {"peer-flag", "start 0 0"},        {"ipc", "start 1 0 0"},
  };
  for (const auto& [name, output] : expected) {
    EXPECT_EQ(Simulate({"--", Program(), name}).out, output) << name;
  }
}

TEST(Twins, RunOnTheStaticRuntime) {
  EXPECT_EQ(Simulate({"--", Program() + "_static", "compute"}).out, "start 16384 0 0");
}

TEST(Simulate, FaultsOnRequestWithAnyCode) {
  const test::Command command = {"--fault", "*check*", "--", Program(), "assert"};
  EXPECT_EQ(Simulate(command).out, "start 0 700");
  EXPECT_EQ(Simulate(command, {{"SIMGPU_FAULT_CODE", "214"}}).out, "start 0 214");
  EXPECT_EQ(Simulate(command, {{"SIMGPU_FAULT_CODE", "701"}}).out, "start 701 0");
}

TEST(Simulate, TracesDriverCalls) {
  const test::TempDir folder;
  const auto result = Simulate({"--", Program(), "compute"}, {{"SIMGPU_TRACE", folder / "trace"}});
  EXPECT_EQ(result.err, "");
  EXPECT_THAT(test::ReadFile(folder / "trace"), HasSubstr("\ncuLaunchKernel\n"));
}

TEST(Simulate, ReadsLayoutsFromTheTwinOrElseFromTheImage) {
  const test::TempDir folder;
  std::filesystem::copy_file(Program(), folder / "twinless");
  EXPECT_EQ(Simulate({"--", Program(), "layout"}).out, "start 0+8 8+16 1 0");
  EXPECT_EQ(Simulate({"--", folder / "twinless", "layout"}).out, "start 0+8 8+16 1 0");
}

TEST(Simulate, TellsWhichRunOfWhichKernelFaulted) {
  const test::TempDir folder;
  Simulate({"--", Program(), "second-run"}, {{"SIMGPU_TRUTH", folder / "truth"}});
  EXPECT_THAT(test::ReadFile(folder / "truth"),
              testing::EndsWith("5storePil run=2 device=0 grid=3,1,1\n"));
}

TEST(Simulate, TakesAwayStreamWritesOrPinning) {
  const test::Command command = {"--", Program(), "refusable"};
  EXPECT_EQ(Simulate(command).out, "start 0 0 0 0");
  EXPECT_EQ(Simulate(command, {{"SIMGPU_NO_STREAM_WRITES", "1"}}).out, "start 801 0 0 0");
  EXPECT_EQ(Simulate(command, {{"SIMGPU_NO_PINNING", "1"}}).out, "start 0 801 801 0");
}

TEST(Simulate, ReadsSizesAndRefusesBadUse) {
  EXPECT_EQ(Simulate({"--memory=2GiB", "--", "printenv", "SIMGPU_MEMORY"}).out, "2147483648\n");
  EXPECT_THAT(Simulate({"--memory", "lots", "--", "true"}).err, HasSubstr("takes a size"));
  EXPECT_THAT(Simulate({"--fault", "--", "true"}).err, HasSubstr("needs a value"));
  EXPECT_THAT(Simulate({"--fast", "--", "true"}).err, HasSubstr("unknown option"));
  EXPECT_THAT(Simulate({"true"}, {{"BUILD_DIR", "/nowhere"}}).err, HasSubstr("not built"));
  EXPECT_EQ(Simulate({}).status, 2);
}

}  // namespace
}  // namespace gpuguard::sim

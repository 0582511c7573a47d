#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <filesystem>

#include "tests/support/process.h"

namespace gpuguard::test {
namespace {

using testing::HasSubstr;

Result Check(Command arguments, Environment environment = {}) {
  arguments.insert(arguments.begin(), SourcePath("tests/preload/property/check.py"));
  environment["PYTHONDONTWRITEBYTECODE"] = "1";
  return RunCommand(arguments, environment, std::chrono::seconds(500));
}

// Checks a gpuguard whose reports go through `sed`.
Result CheckLiar(const std::string& lie) {
  const TempDir folder;
  const std::string liar = folder / "gpuguard";
  WriteFile(liar, "#!/bin/sh\n'" + BuildPath("gpuguard") + "' \"$@\" | sed '" + lie + "'\n");
  chmod(liar.c_str(), 0700);
  return Check({"--count", "8", "--mode", "default"}, {{"TEST_CLI", liar}});
}

TEST(Property, TheCulpritIsASuspectAndCertainIsRightInEveryMode) {
  const Result result = Check({"--count", "120"});
  EXPECT_EQ(result.status, 0) << result.out << result.err;
  EXPECT_THAT(result.out, HasSubstr("| `GPUGUARD_GRAPH_MARKERS=1` | 120 | 0 |"));
  EXPECT_THAT(result.out, HasSubstr("| `rerun_with` |"));
  // Every dump names its kernel.
  EXPECT_THAT(result.out, testing::ContainsRegex("COREDUMP=1` [^\n]* 100\\.0% \\|\n"));
}

TEST(Property, HoldsForProgramsThatAreEasyToMisjudge) {
  Command files;
  for (const auto& entry :
       std::filesystem::directory_iterator(SourcePath("tests/preload/property/traps"))) {
    files.push_back(entry.path());
  }
  ASSERT_FALSE(files.empty());
  const Result result = Check(files);
  EXPECT_EQ(result.status, 0) << result.out << result.err;
  // With each of the two runtimes, the verdict gives a setting that settles it.
  const std::string runs = std::to_string(2 * files.size());
  EXPECT_THAT(result.out, HasSubstr("| `rerun_with` | " + runs + " | 0 | 100.0% |"));
}

TEST(Property, MoreSuspectsThanASmallLogHoldsAskForALargerOne) {
  const Result result = Check({"--seed", "487", "--count", "1", "--mode", "default"});
  EXPECT_EQ(result.status, 0) << result.out << result.err;
}

TEST(Property, FailsOnFalseCertaintyWithTheSeedAndTheProgram) {
  const Result result = CheckLiar(R"(s/"certain": false/"certain": true/)");
  EXPECT_EQ(result.status, 1) << result.err;
  EXPECT_THAT(result.out, HasSubstr("FAILED: seed "));
  EXPECT_THAT(result.out, HasSubstr("the verdict is certain, and wrong"));
  EXPECT_THAT(result.out, HasSubstr("\nSIMGPU_FAULT_SIZE="));
}

TEST(Property, FailsOnTheRightKernelFromTheWrongSite) {
  const Result result = CheckLiar("s/AtSite<[12]>/AtSite<0>/");
  EXPECT_EQ(result.status, 1) << result.err;
  EXPECT_THAT(result.out, HasSubstr("the culprit is not among the suspects"));
}

}  // namespace
}  // namespace gpuguard::test

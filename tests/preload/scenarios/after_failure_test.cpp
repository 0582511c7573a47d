// A program that deals with a failed allocation runs as bare; one that ignores it keeps its
// context.

#include "base/text.h"
#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

class AfterFailure : public Guarded, public testing::WithParamInterface<std::string> {
 protected:
  static Command Program(const std::string& way, const std::string& handler = "none") {
    return {Scenario("after_failure_" + GetParam()), way, handler};
  }
};

// Each is a list of the program's ways, separated by spaces.
constexpr char kDealing[] =
    "halves retries-unchecked code wrappers-code code-later last-error peek last-error-elsewhere "
    "pointer helpers-pointer global member smart-pointer heap array vector hash-table switch "
    "callback later set tag own-exception old-block unneeded";
constexpr char kIgnoring[] =
    "null offset stale stale-offset copy-first more-first reused loop in-member in-heap in-vector "
    "in-struct untyped number async other-thread goes-on";

TEST_P(AfterFailure, AProgramThatDealsWithItRunsAsBare) {
  for (const std::string& way : Words(kDealing, " ")) {
    const std::string bare = RunUnguarded(Program(way, "bad_alloc")).out;
    EXPECT_THAT(bare, EndsWith("context lives\n")) << way;
    const Result result = Run(Program(way, "bad_alloc"));
    EXPECT_EQ(result.out, bare) << way;
    EXPECT_THAT(result.err, Not(HasSubstr("refused"))) << way;
  }
}

TEST_P(AfterFailure, OneThatIgnoresItGetsAnExceptionAtTheLaunch) {
  for (const std::string& way : Words(kIgnoring, " ")) {
    EXPECT_THAT(RunUnguarded(Program(way)).out, Not(HasSubstr("context lives"))) << way;
    const Result result = Run(Program(way, "exception"));
    EXPECT_THAT(result.out, HasSubstr("failed on GPU 0, and a kernel was given its pointer\n"
                                      "last error 0\nresult 0, context lives\n"))
        << way;
  }
}

TEST_P(AfterFailure, AnyHandlerGetsItAndWithoutOneTheLaunchFails) {
  for (const char* handler : {"bad_alloc", "all"}) {
    EXPECT_THAT(Run(Program("null", handler)).out,
                testing::MatchesRegex("caught: .*\nlast error 0\nresult 0, context lives\n"));
  }
  for (const char* handler : {"none", "noexcept"}) {
    EXPECT_EQ(Run(Program("null", handler)).out, "last error 2\nresult 0, context lives\n");
  }
  EXPECT_EQ(Run(Program("keeps-launching")).out,
            "status 2\nstatus 2\nstatus 0\nlast error 2\nresult 0, context lives\n");
}

TEST_P(AfterFailure, TheKernelIsKeptOutOfAGraph) {
  EXPECT_THAT(RunUnguarded(Program("captured")).out, Not(HasSubstr("context lives")));
  EXPECT_THAT(Run(Program("captured")).out, EndsWith("result 2, context lives\n"));
  EXPECT_THAT(RunUnguarded(Program("node")).out, StartsWith("status 0\n"));
  EXPECT_THAT(Run(Program("node")).out, StartsWith("status 2\n"));
}

TEST_P(AfterFailure, TheVerdictNamesBothLines) {
  const std::string failure = SiteOf("after_failure.cu", "failure");
  const Result result = Run(Program("null", "exception"));
  EXPECT_THAT(result.err, HasSubstr("launched at  " + SiteOf("after_failure.cu", "launch")));
  EXPECT_THAT(result.err, HasSubstr("The allocation at " + failure));
  EXPECT_THAT(result.err, HasSubstr("the program got gpuguard::OutOfMemory"));
  const Json finding = Findings().back();
  EXPECT_EQ(finding["kind"], "bad-argument");
  EXPECT_EQ(finding["thrown"], true);
  EXPECT_THAT(SuspectsOf(finding), ElementsAre("store"));
  EXPECT_THAT(finding["failed_allocation"]["site"]["summary"], StartsWith(failure));
}

TEST_P(AfterFailure, ReturnModeLetsTheLaunchGoAhead) {
  const Result result = Run(Program("null", "exception"), {{"GPUGUARD_OOM", "return"}});
  // ROCm may abort at any point of the output.
  EXPECT_THAT(result.out, Not(testing::ContainsRegex("caught|context lives")));
  EXPECT_THAT(result.err, HasSubstr("store then got a null pointer as argument 1."));
}

INSTANTIATE_TEST_SUITE_P(BuiltBy, AfterFailure,
                         testing::Values("gcc_O0_static", "gcc_O2_static", "gcc_O2_shared",
                                         "clang_O0_shared", "clang_O2_static", "hip"),
                         [](const auto& build) { return build.param; });

using AfterFailureStripped = Guarded;

TEST_F(AfterFailureStripped, APlainlyBadLaunchIsRefusedAndNothingIsThrown) {
  const std::string program = folder_ / "stripped";
  const std::string original = Scenario("after_failure_gcc_O2_static");
  ASSERT_EQ(RunCommand({"strip", "-o", program, original}).status, 0);
  const Environment twin = {{"SIMGPU_TWIN", original + ".twin"}};
  for (const char* way : {"offset", "stale"}) {
    EXPECT_THAT(Run({program, way, "exception"}, twin).out,
                EndsWith("last error 2\nresult 0, context lives\n"));
  }
  EXPECT_EQ(Run({program, "code", "exception"}, twin).out, RunUnguarded({original, "code"}).out);
}

}  // namespace
}  // namespace gpuguard::test

// No state of stderr may stop, kill or corrupt a host that would not have written to it.

#include "tests/preload/harmless/harmless.h"

namespace gpuguard::test {
namespace {

using Stderr = Harmless;

TEST_F(Stderr, ClosedOrBrokenItCostsOnlyTheMessages) {
  for (const char* how : {"closed", "broken"}) {
    Compare({Host("loses_stderr"), how});
    EXPECT_THAT(Findings(), testing::SizeIs(2)) << how;
  }
}

TEST_F(Stderr, AFileThatGotItsNumberIsLeftAlone) {
  for (const char* how : {"reused", "reused-inheritable", "reused-after-vfork"}) {
    EXPECT_THAT(Compare({Host("loses_stderr"), how}).out, EndsWith("untouched\n")) << how;
  }
  Compare(InShell("exec \"$@\" 2>&-", {Host("loses_stderr"), "reused-inheritable"}));
}

TEST_F(Stderr, ARedirectionIsFollowed) {
  for (const char* how : {"dup2", "dup3", "freopen", "cloexec"}) {
    EXPECT_THAT(Run({Host("loses_stderr"), how}).out, EndsWith("written to\n")) << how;
  }
  EXPECT_THAT(Run(InShell("exec \"$@\" 2>&-", {Host("loses_stderr"), "dup2"})).out,
              EndsWith("written to\n"));
}

class AwkwardStderr : public Harmless, public testing::WithParamInterface<std::string> {};

TEST_P(AwkwardStderr, TheHostGetsItsErrorsAndTheLogTheVerdict) {
  EXPECT_THAT(Compare({Host("awkward_stderr"), GetParam()}).out, StartsWith(kWorkedAndFailed));
  EXPECT_EQ(Findings().at(1)["kind"], "fault");
}

INSTANTIATE_TEST_SUITE_P(States, AwkwardStderr,
                         testing::Values("pipe", "pipe,storm", "pipe,nonblocking,storm",
                                         "pipe,no-descriptors", "nearly-full-pipe", "socket,storm",
                                         "stopped-terminal", "background-terminal", "size-limit",
                                         "stdio"));

TEST_F(Stderr, AReaderThatIsLateGetsTheWholeVerdict) {
  for (const char* state : {"pipe,late,storm", "socket,late", "stopped-terminal,late"}) {
    EXPECT_THAT(Run({Host("awkward_stderr"), state}, {}, {"--fault", "faulty"}).out,
                testing::ContainsRegex("illegal memory access.*faulty.*Reported"))
        << state;
  }
}

}  // namespace
}  // namespace gpuguard::test

// Each branch of the exception rule, in programs that the real nvcc and hipcc built.

#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

constexpr char kUsable[] = "last error 0\nkernel stored 7\n";

class OnBothVendors : public Guarded, public testing::WithParamInterface<std::string> {
 protected:
  std::string Program(const std::string& name) const { return Scenario(name + "_" + GetParam()); }
  Result Fail(const std::string& mode, const Environment& environment = {}) {
    return Run({Program("allocation_fails"), mode}, environment);
  }
  Result Handle(const std::string& mode, const Environment& environment = {}) {
    return Run({Program("oom_handler"), mode}, environment, {"--memory", "256M"});
  }

  void ExpectThrow(const std::string& mode, const Environment& environment = {}) {
    SCOPED_TRACE(mode);
    const Result result = Fail(mode, environment);
    EXPECT_EQ(result.status, 0) << result.err;
    EXPECT_THAT(result.out, HasSubstr("caught: "));
    EXPECT_THAT(result.out, Not(HasSubstr("returned")));
    EXPECT_THAT(result.out, Not(HasSubstr("not null")));
    EXPECT_THAT(result.out, EndsWith(kUsable));
    EXPECT_LT(result.err.find("GPUGUARD_OOM=return"), result.err.find("launching")) << result.err;
    EXPECT_EQ(OnlyFinding("oom")["outcome"], "thrown");
  }

  // The program must then behave exactly as it does without us.
  void ExpectCode(const std::string& mode, const std::string& outcome,
                  const Environment& environment = {}) {
    SCOPED_TRACE(mode);
    const Result result = Fail(mode, environment);
    EXPECT_EQ(result.status, 0) << result.err;
    EXPECT_THAT(result.out, HasSubstr("returned 2\n"));
    EXPECT_EQ(result.out, RunUnguarded({Program("allocation_fails"), mode}).out);
    EXPECT_THAT(result.err, HasSubstr("Returned the error code: "));
    EXPECT_EQ(OnlyFinding("oom")["outcome"], outcome);
  }
};

const Environment kThrowMode = {{"GPUGUARD_OOM", "throw"}};

TEST_P(OnBothVendors, AutoThrowsToAHandlerThatNamesTheFailure) {
  for (const char* mode : {"asks", "own-type", "inner-unrelated", "async"}) ExpectThrow(mode);
}

TEST_P(OnBothVendors, TheExceptionRunsDestructorsAndDescribesTheRequest) {
  EXPECT_THAT(Fail("asks").out,
              StartsWith("destructor ran\ncaught: out of memory: " + ApiPrefix(GetParam()) +
                         "Malloc of 64 TiB failed on GPU 0\npointer null\n"));
  EXPECT_THAT(Fail("own-type").out, StartsWith("caught: 70368744177664 bytes, GPU 0, " +
                                               ApiPrefix(GetParam()) + "Malloc\n"));
}

TEST_P(OnBothVendors, GenericHandlersGetItOnlyInThrowMode) {
  for (const char* mode : {"bad_alloc", "exception", "catch-all", "inner-generic"}) {
    ExpectCode(mode, "generic-handler");
    ExpectThrow(mode, kThrowMode);
  }
}

TEST_P(OnBothVendors, PinnedMemoryThrowsOnlyInThrowMode) {
  ExpectCode("pinned", "pinned");
  ExpectThrow("pinned", kThrowMode);
}

TEST_P(OnBothVendors, ReturnModeNeverThrows) {
  ExpectCode("asks", "mode-return", {{"GPUGUARD_OOM", "return"}});
}

TEST_P(OnBothVendors, NoModeThrowsWhereThatWouldDoHarm) {
  for (const Environment& mode : {Environment(), kThrowMode}) {
    ExpectCode("no-handler", "no-handler", mode);
    ExpectCode("other-thread", "no-handler", mode);
    ExpectCode("noexcept", "noexcept", mode);
    ExpectCode("in-flight", "in-flight", mode);
    ExpectCode("rmm", "caller-recovers", mode);
    ExpectCode("inlined-cub", "caller-recovers", mode);
  }
}

TEST_P(OnBothVendors, ARetryThatSucceedsStaysOffStderr) {
  for (const char* mode : {"retry-call", "retry-pointer"}) {
    const Result result = Fail(mode);
    EXPECT_EQ(result.err, "launching\n") << mode;
    EXPECT_THAT(Findings(), IsEmpty());
    EXPECT_EQ(ProcessReport()["recovered_allocation_failures"], 1);
    EXPECT_EQ(Cli({"report"}).status, 0);
  }
}

TEST_P(OnBothVendors, AnUnrecoveredFailureIsPrintedAtTheNextLaunchWithItsHolders) {
  const std::string err = Fail("no-handler").err;
  EXPECT_THAT(err, StartsWith("launching\ngpuguard: out of memory"));
  EXPECT_THAT(err, testing::ContainsRegex("(Malloc|cuMemAlloc_v2) of 64 TiB failed"));
  EXPECT_THAT(err, HasSubstr("called at    " + SiteOf("allocation_fails.cu", "too much")));
  EXPECT_THAT(err, HasSubstr("Largest holders:\n    48 MiB in 1 block from " +
                             SiteOf("allocation_fails.cu", "large holder")));
  const Json finding = OnlyFinding("oom");
  EXPECT_EQ(finding["held_bytes"], (48 << 20) + 1024);
  EXPECT_EQ(finding["holders"].size(), 2);
  EXPECT_EQ(Cli({"report"}).status, 1);
}

TEST_P(OnBothVendors, OrAtExitOrFailingThatByTheReport) {
  EXPECT_THAT(Fail("exit").err, StartsWith("leaving\ngpuguard: out of memory"));
  EXPECT_EQ(Fail("killed").err, "leaving\n");
  EXPECT_EQ(OnlyFinding("oom")["bytes"], uint64_t{1} << 46);
}

TEST_P(OnBothVendors, EveryThrowPrintsTheWayOut) {
  const Result result = Fail("repeats");
  EXPECT_EQ(Occurrences(result.out, "caught: "), 3);
  EXPECT_EQ(Occurrences(result.err, "GPUGUARD_OOM=return"), 3);
}

TEST_P(OnBothVendors, AHandlerCanFreeMemoryAndRetry) {
  const Result result = Handle("retry");
  EXPECT_EQ(result.out,
            "active 1, handler set 1\nhandler: " + ApiPrefix(GetParam()) +
                "Malloc, 167772160 bytes, GPU 0, attempt 1\nreturned 0\nlast error 0\n");
  EXPECT_EQ(result.err, "");
  EXPECT_EQ(EventsOfKind("free").size(), 1);
}

TEST_P(OnBothVendors, WhenTheHandlerGivesUpTheRuleApplies) {
  EXPECT_THAT(Handle("give-up").out,
              testing::ContainsRegex("attempt 1\n.*attempt 2\ncaught: out of memory"));
  EXPECT_EQ(OnlyFinding("oom")["attempts"], 2);
}

TEST_P(OnBothVendors, AHandlerCanThrowTheProgramsOwnType) {
  const Result result = Handle("throw");
  EXPECT_THAT(result.out, EndsWith("caught: no room to solve\nlast error 0\n"));
  EXPECT_THAT(result.err, HasSubstr("GPUGUARD_OOM=return"));
  EXPECT_EQ(OnlyFinding("oom")["outcome"], "handler-threw");
}

TEST_P(OnBothVendors, AHandlersExceptionNeverEndsTheProcess) {
  EXPECT_THAT(Handle("throw-uncaught").out, EndsWith("returned 2\nlast error 2\n"));
  EXPECT_THAT(Handle("throw", {{"GPUGUARD_OOM", "return"}}).out,
              EndsWith("returned 2\nlast error 2\n"));
}

TEST_P(OnBothVendors, AHandlerIsNotCalledForItsOwnFailures) {
  EXPECT_THAT(Handle("reenter").out,
              EndsWith("set 1\ninside the handler: 2\nreturned 2\nlast error 2\n"));
}

TEST_P(OnBothVendors, TheHeaderWorksWithoutThePreload) {
  const std::string plain = "active 0, handler set 1\nreturned 2\nlast error 2\n";
  EXPECT_EQ(RunUnguarded({Program("oom_handler"), "throw"}).out, plain);
  EXPECT_EQ(Handle("throw", {{"GPUGUARD", "0"}}).out, plain);
}

INSTANTIATE_TEST_SUITE_P(Exceptions, OnBothVendors, testing::ValuesIn(EveryBuild()),
                         [](const auto& info) { return info.param; });

using Exceptions = Guarded;

TEST_F(Exceptions, NeverBeneathAStaticRuntimeWithoutSymbols) {
  const std::string original = Scenario("allocation_fails_static");
  const std::string program = folder_ / "stripped";
  ASSERT_EQ(RunCommand({"strip", "-o", program, original}).status, 0);
  const Result result =
      Run({program, "asks"}, {{"GPUGUARD_OOM", "throw"}, {"SIMGPU_TWIN", original + ".twin"}});
  EXPECT_EQ(result.out, RunUnguarded({original, "asks"}).out);
  EXPECT_EQ(OnlyFinding("oom")["outcome"], "beneath-runtime");
}

TEST_F(Exceptions, AnUnrelatedAllocationIsNoRetryEvenBeneathAStaticRuntime) {
  for (const char* program : {"allocation_fails_cuda", "allocation_fails_static"}) {
    EXPECT_THAT(Run({Scenario(program), "unrelated"}).err, HasSubstr("of 64 TiB failed"))
        << program;
    EXPECT_EQ(Run({Scenario(program), "retry-call"}).err, "launching\n") << program;
  }
}

TEST_F(Exceptions, NeverAcrossAnInterpreter) {
  const Result result = Run({"python3", SourcePath("tests/preload/scenarios/uses_extension.py"),
                             Scenario("extension.so"), "oom"},
                            kThrowMode);
  EXPECT_EQ(result.out, "returned 2\n");
  EXPECT_THAT(result.err, HasSubstr(SiteOf("uses_extension.py", "allocate")));
  EXPECT_EQ(OnlyFinding("oom")["outcome"], "interpreter");
}

TEST_F(Exceptions, AFailureInsideALibrarysCallbackIsCaughtAtTheSolve) {
  for (const auto& [mode, unguarded] : {std::pair("stale", "solve: 2\nsolve: 2\n"),
                                        std::pair("null", "solve: 700\nsolve: 700\n")}) {
    for (const char* program :
         {"allocator_callback_cuda", "allocator_callback_static", "allocator_callback_relinked"}) {
      const Command command = {Scenario(program), mode};
      EXPECT_EQ(RunUnguarded(command).out, unguarded) << program;
      const Result result = Run(command);
      EXPECT_EQ(result.out, "solve: out of memory\nsolve: 0\n") << program;
      EXPECT_THAT(result.err, HasSubstr(SiteOf("allocator_callback.cu", "solve")));
      EXPECT_EQ(EventsOfKind("alloc").size(), 2) << program;
      EXPECT_EQ(Run({Scenario(program), mode, "bad_alloc"}, kThrowMode).out, result.out) << program;
    }
  }
}

TEST_F(Exceptions, ALibraryThatLaunchesWithThePointerThrowsToAnyHandler) {
  for (const char* build : {"cuda", "static", "relinked"}) {
    EXPECT_EQ(Run({Scenario(std::string("allocator_callback_") + build), "null", "bad_alloc"}).out,
              "solve: out of memory\nsolve: 0\n")
        << build;
  }
}

TEST_F(Exceptions, RelinkingGivesAStaticRuntimeTheHandlerToo) {
  for (const char* mode : {"retry", "give-up", "throw", "throw-uncaught", "reenter"}) {
    const Command relinked = {Scenario("oom_handler_relinked"), mode};
    const Command shared = {Scenario("oom_handler_cuda"), mode};
    const Command flags = {"--memory", "256M"};
    EXPECT_EQ(Run(relinked, {}, flags).out, Run(shared, {}, flags).out);
    EXPECT_EQ(RunUnguarded(relinked, flags).out, RunUnguarded(shared, flags).out);
  }
}

TEST_F(Exceptions, TheManualsExampleCatchesOne) {
  const Result result = Run({Scenario("catch_oom_cuda")});
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.out, StartsWith("Caught: out of memory"));
  EXPECT_THAT(result.out, EndsWith("42, cudaSuccess\n"));
}

}  // namespace
}  // namespace gpuguard::test

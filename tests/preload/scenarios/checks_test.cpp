// GPUGUARD_CHECK and GPUGUARD_FAIL_ALLOC, and faults that go back to a failed allocation.

#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

class Checks : public Guarded, public testing::WithParamInterface<std::string> {
 protected:
  static std::string At(const std::string& label) { return SiteOf("checked.cu", label); }

  Result RunWith(const std::string& mode, const Environment& environment) {
    return Run({Scenario("checked_" + GetParam()), mode}, environment);
  }
  Result Check(const std::string& mode, const std::string& checks, const std::string& sync = "") {
    return RunWith(mode, {{"GPUGUARD_CHECK", checks}, {"GPUGUARD_SYNC", sync}});
  }
  Result Inject(const std::string& rules, const std::string& mode = "allocates") {
    return RunWith(mode, {{"GPUGUARD_FAIL_ALLOC", rules}});
  }
  std::vector<Json> FindingsOf(const std::string& kind) const {
    std::vector<Json> found;
    for (const Json& finding : Findings()) {
      if (finding["kind"] == kind) found.push_back(finding);
    }
    return found;
  }
};

INSTANTIATE_TEST_SUITE_P(On, Checks, testing::ValuesIn(EveryBuild()),
                         [](const auto& build) { return build.param; });

TEST_P(Checks, AFaultIsTracedToTheAllocationThatFailed) {
  const Result result = RunWith("ignores-failure", {});
  EXPECT_THAT(result.err, HasSubstr("The allocation at " + At("failure")));
  EXPECT_THAT(result.err, HasSubstr("fill then got a null pointer as argument 2."));
  const Json fault = FindingsOf("fault").at(0);
  EXPECT_EQ(SuspectsOf(fault).at(0), "fill");
  EXPECT_THAT(fault["failed_allocation"]["site"]["summary"], StartsWith(At("failure")));
}

TEST_P(Checks, TheNullOfAFailedAllocationIsRefusedAndTheContextLives) {
  const Result result = Check("ignores-failure", "args");
  EXPECT_EQ(result.out, "1 0 0 ");
  EXPECT_THAT(result.err, HasSubstr("launched at  " + At("fill")));
  EXPECT_THAT(result.err, HasSubstr("argument 2 (float*) is null"));
  EXPECT_THAT(result.err, HasSubstr("The allocation at " + At("failure")));
  const Json finding = FindingsOf("bad-argument").at(0);
  EXPECT_EQ(finding["problem"], "null");
  EXPECT_EQ(finding["argument"], 2);
  EXPECT_THAT(SuspectsOf(finding), ElementsAre("fill"));
  EXPECT_EQ(EventsOfKind("launch").at(1)["refused"], true);
  EXPECT_THAT(Cli({"report"}).out, HasSubstr("refused a launch with a bad argument"));
}

TEST_P(Checks, AnyOtherNullGetsOneWarning) {
  const Result result = Check("optional-null", "args");
  EXPECT_EQ(result.out, "0 0 0 ");
  EXPECT_EQ(Occurrences(result.err, "warning: add_bias at " + At("optional")), 1);
  EXPECT_THAT(FindingsOf("bad-argument"), IsEmpty());
  EXPECT_EQ(Check("failure-elsewhere", "args").out, "0 ");
  EXPECT_EQ(Check("retries", "args").out, "0 ");
  EXPECT_EQ(Cli({"report"}).status, 0);
}

TEST_P(Checks, AHostPointerRanksItsKernelFirstOrIsRefused) {
  RunWith("host-among-others", {});
  EXPECT_EQ(SuspectsOf(OnlyFinding("fault")).at(0), "fill");
  EXPECT_EQ(Check("host", "args").out, "1 0 0 ");
  EXPECT_EQ(OnlyFinding("bad-argument")["problem"], "host");
}

TEST_P(Checks, AFreedPointerIsRefusedButOnlyWarnedOfInAStruct) {
  const Result result = Check("freed", "args");
  EXPECT_EQ(result.out, "0 1 1 0 ");
  EXPECT_THAT(result.err, HasSubstr("warning: measure at "));
  EXPECT_EQ(Occurrences(result.err, "refused a launch"), 1);
  const Json findings = Findings();
  ASSERT_EQ(findings.size(), 2);
  EXPECT_EQ(findings[0]["count"], 3);
  EXPECT_THAT(findings[0]["block"]["allocated_at"]["summary"], StartsWith(At("block")));
  EXPECT_THAT(findings[0]["block"]["freed_at"]["summary"], StartsWith(At("free")));
  EXPECT_EQ(findings[1]["argument"], "destination");
}

TEST_P(Checks, AnotherGpusPointerIsRefusedWithoutPeerAccess) {
  EXPECT_EQ(Check("foreign", "args").out, "1 0 0 ");
  EXPECT_EQ(OnlyFinding("bad-argument")["problem"], "no-peer-access");
  const Result result = Check("peer", "all");
  EXPECT_EQ(result.out, "0 0 0 ");
  EXPECT_EQ(result.err, "");
}

TEST_P(Checks, ACopyOrSetPastItsBlockIsRefusedWhateverThePadding) {
  for (const char* checks : {"args", "redzones"}) {
    const Result result = Check("transfers", checks);
    EXPECT_EQ(result.out, "1 1 1 1 0 ") << checks;
    EXPECT_THAT(result.err, HasSubstr("called at    " + At("copy")));
    EXPECT_THAT(result.err, HasSubstr("destination runs 4 bytes past the end"));
    EXPECT_THAT(result.err, HasSubstr("source runs 400 bytes past the end"));
    EXPECT_EQ(Findings().size(), 3);
  }
}

TEST_P(Checks, ASetOfHostMemoryAndACopyToAFailedBlockAreRefused) {
  EXPECT_EQ(Check("bad-transfers", "args").out, "1 1 ");
  const std::vector<Json> findings = FindingsOf("bad-argument");
  ASSERT_EQ(findings.size(), 2);
  EXPECT_EQ(findings[0]["problem"], "host");
  EXPECT_THAT(findings[1]["failed_allocation"]["site"]["summary"], StartsWith(At("failure")));
}

TEST_P(Checks, AnOverrunIsFoundWhereverItsBlockEnds) {
  for (const auto& [mode, found] : {std::pair("overrun-free", "free"),
                                    {"overrun-exit", "exit"},
                                    {"overrun-reset", "context-end"}}) {
    const Result result = Check(mode, "redzones");
    EXPECT_EQ(result.status, 0) << mode;
    EXPECT_THAT(result.err, HasSubstr("Bytes 400 to 407 of a block of 400 bytes were written"));
    EXPECT_THAT(result.err, testing::ContainsRegex("Found (at exit|by [a-zA-Z_2]+ at )"));
    EXPECT_THAT(result.err, EndsWith("rerun with GPUGUARD_SYNC=1\n"));
    const Json finding = OnlyFinding("overrun");
    EXPECT_EQ(finding["found"], found);
    EXPECT_EQ(finding["certain"], false);
    EXPECT_THAT(SuspectsOf(finding), ElementsAre("add_bias", "copy"));
  }
}

TEST_P(Checks, SyncModeNamesTheWriter) {
  const Result result = Check("overrun-free", "redzones", "1");
  EXPECT_THAT(result.err, HasSubstr("Writer (certain, by sync mode): copy"));
  EXPECT_THAT(result.err, HasSubstr("launched at  " + At("overrun")));
  EXPECT_THAT(result.err, HasSubstr("allocated at " + At("block")));
  EXPECT_THAT(SuspectsOf(OnlyFinding("overrun")), ElementsAre("copy"));
}

TEST_P(Checks, AChosenLaunchIsNotBlamedForAnEarlierOne) {
  Check("overrun-free", "redzones", "add_bias");
  const Json finding = OnlyFinding("overrun");
  EXPECT_EQ(finding["certain"], false);
  EXPECT_THAT(SuspectsOf(finding), ElementsAre("copy"));
}

TEST_P(Checks, EveryKindOfBlockHasPadding) {
  Check("overruns-every-kind", "redzones");
  Names kinds;
  for (const Json& finding : FindingsOf("overrun")) kinds.push_back(finding["block"]["memory"]);
  EXPECT_THAT(kinds, ElementsAre("pool", "pinned", "device", "managed", "device"));
}

TEST_P(Checks, PoisonShowsTheElementsThatAKernelSkipped) {
  EXPECT_EQ(Check("skips", "poison").out, "50 50 50 50 50 ");
  EXPECT_EQ(Check("skips", "redzones").out, "0 0 0 0 0 ");
}

TEST_P(Checks, PoisonTouchesOnlyTheStartOfALargeManagedBlock) {
  const Result result = Check("much-managed", "poison");
  EXPECT_EQ(result.out, "100 0 ");
  EXPECT_THAT(result.err, HasSubstr("poisons only the first 16 MiB"));
}

TEST_P(Checks, AHealthyProgramSeesNoDifference) {
  const Result result = Check("healthy", "args,redzones,poison");
  EXPECT_EQ(result.out, "0 0 0 0 0 0 0 0 0 0 0 0 ");
  EXPECT_EQ(result.err, "");
  EXPECT_THAT(ProcessReport()["notices"], IsEmpty());
}

TEST_P(Checks, InjectedFailuresSetTheLastErrorAndAreMarked) {
  EXPECT_EQ(Inject("nth:1,nth:3-").out, "2 2 0 0 2 2 2 2 2 2 ");
  const Result result = Inject("nth:2");
  EXPECT_EQ(result.out, "0 0 2 2 0 0 0 0 0 0 ");
  EXPECT_THAT(result.err, HasSubstr("injected by GPUGUARD_FAIL_ALLOC"));
  EXPECT_EQ(OnlyFinding("oom")["injected"], true);
  const std::vector<Json> allocations = EventsOfKind("alloc");
  ASSERT_EQ(allocations.size(), 5);
  EXPECT_FALSE(allocations[0].contains("injected"));
  EXPECT_EQ(allocations[1]["injected"], true);
  EXPECT_EQ(allocations[1]["bytes"], 3 << 20);
}

TEST_P(Checks, FailuresAreChosenBySizeOrSite) {
  EXPECT_EQ(Inject("over:3M").out, "0 0 0 0 0 0 2 2 2 2 ");
  EXPECT_EQ(Inject("site:" + At("weights")).out, "2 2 0 0 0 0 0 0 0 0 ");
  EXPECT_EQ(Inject("site:Allocate?eights").out, "2 2 0 0 0 0 0 0 0 0 ");
  EXPECT_THAT(Inject("site:nowhere").err, HasSubstr("chose none of 5 allocations"));
}

TEST_P(Checks, ABudgetMakesEachGpuSmall) {
  EXPECT_EQ(Inject("budget:10M", "fills-the-gpu").out, "3 blocks, 1 of 10 free, 10 in all; 0 0 ");
  // Managed and pinned memory do not count.
  EXPECT_EQ(Inject("budget:5M").out, "0 0 0 0 2 2 0 0 0 0 ");
  EXPECT_THAT(Inject("budget:3M").err, HasSubstr("The GPU had 2 MiB free of 3 MiB"));
}

using ChecksOnCuda = Guarded;

TEST_F(ChecksOnCuda, AHostPointerIsLegalWhereTheGpuReadsHostMemory) {
  const Result result = Run({Scenario("checked_cuda"), "host"},
                            {{"GPUGUARD_CHECK", "args"}, {"SIMGPU_PAGEABLE", "1"}});
  EXPECT_EQ(result.out, "0 0 0 ");
  EXPECT_EQ(result.err, "");
}

TEST_F(ChecksOnCuda, MemoryIsStillSharedBetweenProcesses) {
  const Command command = {Scenario("shares_memory")};
  const Result result = Run(command, {{"GPUGUARD_CHECK", "all"}});
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.out, RunUnguarded(command).out);
  EXPECT_EQ(result.err, "");
}

TEST_F(ChecksOnCuda, ABadValueGetsAWarningAndChangesNothing) {
  for (const auto& [name, value] : {std::pair("GPUGUARD_CHECK", "args,posion"),
                                    {"GPUGUARD_FAIL_ALLOC", "nth:0"},
                                    {"GPUGUARD_FAIL_ALLOC", "nth:1,budget:lots"},
                                    {"GPUGUARD_FAIL_ALLOC", "8G"}}) {
    const Result result = Run({Scenario("checked_cuda"), "allocates"}, {{name, value}});
    EXPECT_EQ(result.out, "0 0 0 0 0 0 0 0 0 0 ");
    EXPECT_THAT(result.err, HasSubstr(std::string(value) + " is not valid: use "));
  }
}

}  // namespace
}  // namespace gpuguard::test

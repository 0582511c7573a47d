// Verdicts on kernels that really run, and really fault.

#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

using Faults = Guarded;

const Environment kSync = {{"GPUGUARD_SYNC", "1"}};
// For programs whose waits must time out. Nothing that they assert depends on a wait ending sooner.
const Environment kImpatientSync = {{"GPUGUARD_SYNC", "1"}, {"GPUGUARD_SYNC_TIMEOUT", "300ms"}};

std::string Scatter() {
  return SiteOf("docs/examples/out_of_bounds.cu",
                "scatter<<<kCount / 128, 128>>>(input, output, size_t{1} << 28);");
}

TEST_F(Faults, ByDefaultTheUnfinishedLaunchesAreSuspectsAndNoneIsAccused) {
  const Command command = {Scenario("out_of_bounds_cuda")};
  const Result result = Run(command, {{"RANK", "3"}});
  EXPECT_EQ(result.out, RunUnguarded(command).out);
  EXPECT_THAT(
      result.err,
      StartsWith("gpuguard: illegal memory access (cudaErrorIllegalAddress) on GPU 0, rank 3,"));
  EXPECT_THAT(result.err, HasSubstr("launched at  " + Scatter() + " in Step\n"));
  EXPECT_THAT(result.err, Not(HasSubstr("(certain")));
  EXPECT_THAT(result.err, Not(HasSubstr("stub")));
  EXPECT_THAT(result.err, HasSubstr("gpuguard report " + LogFiles().at(0)));
  const Json finding = OnlyFinding("fault");
  EXPECT_EQ(finding["error"], "cudaErrorIllegalAddress");
  EXPECT_EQ(finding["certain"], false);
  EXPECT_THAT(SuspectsOf(finding), ElementsAre("fill", "void scatter<float>", "scale"));
}

TEST_F(Faults, TheSettingThatTheVerdictEndsWithNamesTheKernel) {
  const std::string err = Run({Scenario("out_of_bounds_cuda")}).err;
  const size_t value = err.rfind("GPUGUARD_SYNC=") + 14;
  Run({Scenario("out_of_bounds_cuda")},
      {{"GPUGUARD_SYNC", err.substr(value, err.size() - value - 1)}});
  EXPECT_EQ(OnlyFinding("fault")["certain"], true);
}

TEST_F(Faults, SyncModePinpointsAnOutOfBoundsWrite) {
  for (const char* program : {"out_of_bounds_cuda", "out_of_bounds_static"}) {
    for (const char* selector : {"1", "scatter", "scat*", "launch:2-2", "scatter<float>, scale"}) {
      SCOPED_TRACE(std::string(program) + " " + selector);
      const Result result = Run({Scenario(program)}, {{"GPUGUARD_SYNC", selector}});
      EXPECT_THAT(result.err, HasSubstr("Faulting kernel (certain, by sync mode): scatter<float>   "
                                        "grid 8, block 128, default stream, launch 2\n"
                                        "    launched at  " +
                                        Scatter() + " in Step\n"));
      EXPECT_EQ(Occurrences(result.err, "gpuguard: "), 1);
      EXPECT_THAT(SuspectsOf(OnlyFinding("fault")), ElementsAre("void scatter<float>"));
    }
  }
}

TEST_F(Faults, AChosenKernelIsNotBlamedForOneBeforeIt) {
  Run({Scenario("out_of_bounds_cuda")}, {{"GPUGUARD_SYNC", "scale"}});
  const Json finding = OnlyFinding("fault");
  EXPECT_EQ(finding["certain"], false);
  EXPECT_THAT(SuspectsOf(finding), ElementsAre("fill", "void scatter<float>"));
}

TEST_F(Faults, ASelectorThatChoosesNothingIsPointedOut) {
  EXPECT_THAT(Run({Scenario("every_kind_cuda")}, {{"GPUGUARD_SYNC", "flil"}}).err,
              HasSubstr("GPUGUARD_SYNC=flil chose none of 3 launches"));
}

TEST_F(Faults, F1TheCopyIsOnlyTheMessenger) {
  const std::string script = "uses_extension.py";
  const Result result = Run({"python3", SourcePath("tests/preload/scenarios/" + script),
                             Scenario("extension.so"), "fault"});
  EXPECT_EQ(result.out, "first copy 0\nsecond copy 700\n");
  EXPECT_THAT(result.err, HasSubstr("(certain, nothing else was unfinished): gather"));
  EXPECT_THAT(result.err, HasSubstr(SiteOf("extension.cu", "gather")));
  EXPECT_THAT(result.err,
              HasSubstr(SiteOf(script, "launch") + " in look_up    extension.launch_gather("));
  EXPECT_THAT(result.err,
              HasSubstr("Reported later by cudaMemcpy at " + SiteOf(script, "messenger") +
                        " in <module>, which is not the cause."));
  const Json frames = OnlyFinding("fault")["suspects"][0]["site"]["python"];
  EXPECT_EQ(PlaceOf(frames.at(0)), SiteOf(script, "launch"));
  EXPECT_EQ(PlaceOf(frames.at(1)), SiteOf(script, "bad index"));
}

TEST_F(Faults, F3APersistentKernelIsNamedAfterItsPollsHaveLappedTheRing) {
  for (Environment mode : {Environment(), kImpatientSync}) {
    mode["GPUGUARD_LOG_SIZE"] = "256K";
    const Result result = Run({Scenario("persistent_kernel_cuda"), "fault"}, mode);
    EXPECT_EQ(result.out, "round 0: 0\nround 1: 0\nround 2: 716\n");
    EXPECT_EQ(Occurrences(result.err, "sync mode skipped loop_kernel"),
              mode.count("GPUGUARD_SYNC"));
    const Json finding = OnlyFinding("fault");
    EXPECT_EQ(finding["error"], "cudaErrorMisalignedAddress");
    EXPECT_EQ(finding["certain"], true);
    EXPECT_EQ(finding["reported_by"]["api"], "cudaStreamQuery");
    EXPECT_THAT(finding["suspects"][0]["site"]["summary"],
                StartsWith(SiteOf("persistent_kernel.cu", "loop")));
  }
}

// Before ROCm 7, our own query's NotReady would land in the program's last error.
TEST_F(Faults, F3SyncModeLeavesNoErrorBehindOnHip) {
  for (const std::string& build : HipBuilds()) {
    SCOPED_TRACE(build);
    const Result result = Run({Scenario("persistent_kernel_" + build)}, kImpatientSync);
    EXPECT_EQ(result.out, "round 0: 0\nround 1: 0\nround 2: 0\n");
    EXPECT_EQ(Occurrences(result.err, "sync mode skipped loop_kernel"), 1);
  }
}

TEST_F(Faults, F4SyncModeFinishesAndSaysWhatItSkipped) {
  for (const std::string& build : Builds()) {
    const Result result = Run({Scenario("waits_for_peer_" + build)}, kImpatientSync);
    EXPECT_EQ(result.out, "both finished\n");
    EXPECT_THAT(result.err, HasSubstr("sync mode skipped exchange, unfinished after 300 ms"));
    EXPECT_THAT(Cli({"report"}).out, HasSubstr("Note: sync mode skipped exchange"));
  }
}

TEST_F(Faults, F4NcclKernelsAreNeverWaitedFor) {
  const Result result = Run({Scenario("waits_for_peer_cuda"), "nccl"},
                            {{"GPUGUARD_SYNC", "1"}, {"GPUGUARD_SYNC_TIMEOUT", "1h"}});
  EXPECT_EQ(result.out, "both finished\n");
  EXPECT_THAT(Cli({"report"}).out, HasSubstr("Note: sync mode skipped NCCL's kernels"));
}

TEST_F(Faults, F4NorIsOneWaitedForInVainTwice) {
  const Result result = Run({Scenario("waits_for_peer_cuda"), "overlap"}, kImpatientSync);
  EXPECT_EQ(result.out, "both finished\n");
  EXPECT_EQ(Occurrences(result.err, "a stream was still busy"), 1);
}

TEST_F(Faults, F5TheFirstErrorGetsTheVerdictAndLaterOnesAreEchoes) {
  const Result result =
      Run({Scenario("assert_before_cublas_cuda")}, {{"GPUGUARD_LOG_SIZE", "256K"}});
  EXPECT_THAT(result.out, EndsWith("cublasCreate failed\nlater 710\n"));
  EXPECT_EQ(Occurrences(result.err, "gpuguard: "), 1);
  const Json finding = OnlyFinding("fault");
  EXPECT_EQ(finding["error"], "cudaErrorAssert");
  EXPECT_THAT(SuspectsOf(finding), ElementsAre("embed"));
  EXPECT_THAT(finding["reported_by"]["site"]["summary"],
              StartsWith(SiteOf("assert_before_cublas.cu", "cublas")));
  EXPECT_GE(finding["echoes"], 5001);
}

TEST_F(Faults, WorkThatTheProgramProvedFinishedIsNoSuspect) {
  for (const char* mode : {"device", "stream", "query", "event", "event-query", "wait",
                           "legacy-copy", "blocking-stream", "first-call-of-thread"}) {
    Run({Scenario("proves_work_cuda"), mode});
    const Json finding = OnlyFinding("fault");
    EXPECT_THAT(SuspectsOf(finding), ElementsAre("culprit")) << mode;
    EXPECT_EQ(finding["certain"], true) << mode;
  }
}

TEST_F(Faults, AWaitThatCoversOtherWorkProvesNothing) {
  for (const char* mode : {"none", "other-stream", "other-device", "event-too-early", "destroyed",
                           "non-blocking-stream", "legacy-empty-copy", "legacy-device-copy",
                           "other-threads-stream", "reset"}) {
    Run({Scenario("proves_work_cuda"), mode});
    const Json finding = OnlyFinding("fault");
    EXPECT_THAT(SuspectsOf(finding), testing::IsSupersetOf({"earlier", "culprit"})) << mode;
    EXPECT_EQ(finding["certain"], false) << mode;
  }
}

TEST_F(Faults, ASelectorDrainsOtherStreamsFirst) {
  Run({Scenario("proves_work_cuda"), "none"}, {{"GPUGUARD_SYNC", "culprit"}});
  EXPECT_EQ(OnlyFinding("fault")["proof"], "sync");
}

TEST_F(Faults, TheSuggestedSettingAlsoSettlesWorkOnStreamsThatGoOutOfReach) {
  for (const char* mode : {"copy-on-other-device", "destroyed", "other-threads-stream"}) {
    const Command command = {Scenario("proves_work_cuda"), mode};
    Run(command);
    const std::string setting = OnlyFinding("fault")["rerun_with"];
    Run(command, {{"GPUGUARD_SYNC", setting.substr(setting.find('=') + 1)}});
    EXPECT_EQ(OnlyFinding("fault")["proof"], "sync") << mode << " " << setting;
  }
}

TEST_F(Faults, ALaunchThatHipRefusesIsNoFault) {
  for (const std::string& build : HipBuilds()) {
    SCOPED_TRACE(build);
    const Result result = Run({Scenario("hip_variants"), "refused"}, {}, FlagsFor(build));
    EXPECT_EQ(result.out, "refused with hipErrorLaunchFailure\n");
    EXPECT_EQ(result.err, "");
    const Result report = Cli({"report"});
    EXPECT_EQ(report.status, 0);
    EXPECT_THAT(report.out, HasSubstr("  narrow: hipErrorLaunchFailure at hip_variants.hip:"));
  }
}

TEST_F(Faults, SyncModeIsCertainAcrossThreads) {
  for (int run = 0; run < 5; ++run) {
    Run({Scenario("many_threads_cuda"), "fault"},
        {{"GPUGUARD_SYNC", "1"}, {"GPUGUARD_SYNC_TIMEOUT", "60"}});
    const Json finding = OnlyFinding("fault");
    EXPECT_THAT(SuspectsOf(finding), ElementsAre("culprit"));
    EXPECT_EQ(finding["certain"], true);
  }
}

TEST_F(Faults, ManyThreadsGetOneVerdictThatHoldsTheCulprit) {
  const Result result = Run({Scenario("many_threads_cuda"), "fault"});
  EXPECT_EQ(Occurrences(result.err, "gpuguard: "), 1);
  EXPECT_THAT(SuspectsOf(OnlyFinding("fault")), testing::Contains("culprit"));
}

// HIP 5.2 loses the last launch, on a stream that joined the capture, with or without us.
TEST_F(Faults, SyncModeNeverSpoilsACapture) {
  for (const std::string& build : Builds()) {
    const std::string program = "captures_" + build;
    const Result result = Run({Scenario(program)}, kSync);
    EXPECT_THAT(result.out, testing::MatchesRegex("status 0, sums 1?11 10\n")) << program;
    EXPECT_EQ(result.out, RunUnguarded({Scenario(program)}).out) << program;
    EXPECT_EQ(result.err, "") << program;
  }
}

TEST_F(Faults, AGraphsKernelsAreSuspectsWhenItIsLaunchedAndNotWhenCaptured) {
  Run({Scenario("captures_cuda"), "fault"}, kSync);
  const Json finding = OnlyFinding("fault");
  EXPECT_EQ(finding["certain"], false);
  ASSERT_THAT(SuspectsOf(finding), ElementsAre("add", "add"));
  EXPECT_THAT(finding["suspects"][0]["graph"]["replayed_at"]["summary"],
              StartsWith(SiteOf("captures.cu", "replay")));
}

TEST_F(Faults, QuietKeepsTheVerdictForTheReport) {
  EXPECT_EQ(Run({Scenario("out_of_bounds_cuda")}, {{"GPUGUARD_VERBOSITY", "quiet"}}).err, "");
  EXPECT_THAT(Cli({"report"}).out, HasSubstr(Scatter()));
}

}  // namespace
}  // namespace gpuguard::test

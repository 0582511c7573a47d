// What the first crash tells without any waiting: from arguments, from graphs and from markers.

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;

const Environment kMarkers = {{"GPUGUARD_MARKERS", "1"}};
const Environment kGraphMarkers = {{"GPUGUARD_GRAPH_MARKERS", "1"}};

class FirstCrash : public Guarded {
 protected:
  // Runs it again with the settings that the verdict ends with.
  Json Rerun(const Command& command, const std::string& verdict) {
    const std::string settings = OnlyFinding("fault")["rerun_with"];
    EXPECT_THAT(verdict, EndsWith("rerun with " + settings + "\n"));
    Environment environment;
    std::istringstream words(settings);
    for (std::string word; words >> word;) {
      environment[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
    }
    Run(command, environment);
    return OnlyFinding("fault");
  }
};

class Arguments : public FirstCrash {
 protected:
  // The culprit must lead the suspects, and be no more than that. Gives the verdict.
  std::string ExpectFirst(const std::string& mode, const std::string& kernel,
                          const std::string& clue, const Environment& environment = {}) {
    std::string verdict;
    for (const char* program : {"odd_arguments_static", "odd_arguments_cuda"}) {
      verdict = Run({Scenario(program), mode}, environment).err;
      const Json finding = OnlyFinding("fault");
      EXPECT_EQ(finding["certain"], false);
      EXPECT_THAT(verdict, HasSubstr("\n  1. " + kernel + " "));
      const Json& clues = finding["suspects"][0]["clues"];
      EXPECT_EQ(clues.empty() ? "" : clues[0]["kind"], clue) << verdict;
    }
    return verdict;
  }

  static std::string At(const std::string& label) { return SiteOf("odd_arguments.cu", label); }
};

TEST_F(Arguments, AShapeThatAKernelNeverHadPutsItFirst) {
  const std::string verdict = ExpectFirst("shape", "gather", "");
  EXPECT_THAT(verdict, HasSubstr("first launch with this grid"));
  EXPECT_THAT(
      verdict,
      EndsWith("GPUGUARD_COREDUMP=1 on, or rerun with GPUGUARD_SYNC=after,before,gather\n"));
  const Json settled = Rerun({Scenario("odd_arguments_cuda"), "shape"}, verdict);
  EXPECT_EQ(settled["certain"], true);
  EXPECT_THAT(SuspectsOf(settled), ElementsAre("gather"));
}

TEST_F(Arguments, AnotherGpusMemoryWithoutPeerAccess) {
  EXPECT_THAT(ExpectFirst("peer", "gather", "no-peer-access"),
              AllOf(HasSubstr("argument 1 (int*) points into a block on GPU 1, allocated at " +
                              At("foreign")),
                    HasSubstr("peer access from GPU 0 is off")));
  EXPECT_THAT(Run({Scenario("odd_arguments_cuda"), "allowed-peer"}).err,
              AllOf(HasSubstr("Suspects"), Not(HasSubstr("argument 1 (int*)"))));
}

TEST_F(Arguments, AMisalignedPointer) {
  // On this driver the GPU's report names no kernel, and leaves the work to the hint.
  const Environment driver = {{"SIMGPU_DRIVER_VERSION", "13010"}};
  EXPECT_THAT(ExpectFirst("misaligned", "load_four", "misaligned-for-vectors", driver),
              ContainsRegex("argument 1 .float const\\*. is aligned to 4 only.*offset 1028"));
}

TEST_F(Arguments, AFreedBlockAlsoInsideAStruct) {
  EXPECT_THAT(ExpectFirst("freed", "gather", "freed"),
              HasSubstr("freed by cudaFree at " + At("free")));
  EXPECT_THAT(ExpectFirst("struct", "run_job", "freed"),
              HasSubstr("argument 1 (Job), at byte 8, points into"));
}

TEST_F(Arguments, HostMemory) {
  EXPECT_THAT(ExpectFirst("host", "gather", "host"), HasSubstr("host memory that is not pinned"));
}

TEST_F(Arguments, AHostAddressInAFunctorOfPytorchsIsNoHint) {
  EXPECT_THAT(ExpectFirst("functors", "apply_mine", "host"), HasSubstr("and to no other"));
}

TEST_F(Arguments, ANullThatWasAlwaysThereCountsForLittle) {
  const std::string verdict = ExpectFirst("null", "gather", "null");
  EXPECT_THAT(verdict, HasSubstr("argument 1 (int*) is null"));
  EXPECT_THAT(verdict, Not(HasSubstr("argument 2")));
  EXPECT_THAT(Cli({"report"}).out, HasSubstr("argument 2 (int*) is null; as in a launch that"));
}

TEST_F(Arguments, PastTheLimitAreSaidToBeMissing) {
  ExpectFirst("large", "look_up", "null");
  EXPECT_THAT(Cli({"report"}).out, HasSubstr("0x0, 0.5, {4400 bytes}"));
}

TEST_F(Arguments, AWrappedIndexIsNotBlamedOnTheCollectiveThatSawIt) {
  EXPECT_THAT(ExpectFirst("wraps", "scatter_rows", "large-block"), HasSubstr("32-bit index"));
}

class Markers : public FirstCrash {
 protected:
  void ExpectCertain(const Result& result) {
    EXPECT_THAT(result.err, AllOf(HasSubstr("Faulting kernel (certain, by markers): consume "),
                                  HasSubstr(SiteOf("runs_ahead.cu", "culprit"))));
    EXPECT_EQ(OnlyFinding("fault")["proof"], "markers");
  }
};

TEST_F(Markers, NameTheKernelWhileNothingIsWaitedFor) {
  for (const char* program : {"runs_ahead_cuda", "runs_ahead_static"}) {
    for (const char* mode : {"", "reset"}) ExpectCertain(Run({Scenario(program), mode}, kMarkers));
    const Result healthy = Run({Scenario(program), "healthy"}, kMarkers);
    EXPECT_EQ(healthy.out + healthy.err, "status 0\n");
  }
}

TEST_F(Markers, UnderASelectorClearWhatLiesAroundTheChosen) {
  ExpectCertain(Run({Scenario("runs_ahead_cuda")}, {{"GPUGUARD_MARKERS", "consume,finish"}}));
  Run({Scenario("runs_ahead_cuda")}, {{"GPUGUARD_MARKERS", "finish"}});
  EXPECT_THAT(SuspectsOf(OnlyFinding("fault")),
              testing::UnorderedElementsAre("gate", "produce", "consume"));
  EXPECT_THAT(Run({Scenario("runs_ahead_cuda"), "healthy"}, {{"GPUGUARD_MARKERS", "typo"}}).err,
              HasSubstr("GPUGUARD_MARKERS=typo chose none of"));
}

TEST_F(Markers, OutliveAKillOrAnAbortAndLeaveNoFile) {
  for (const char* mode : {"killed", "aborts"}) {
    Run({Scenario("runs_ahead_cuda"), mode}, kMarkers);
    // The second report finds them in the log.
    for (int i = 0; i < 2; ++i) {
      EXPECT_THAT(SuspectsOf(OnlyFinding("unfinished")), ElementsAre("stuck"));
    }
    const std::string prefix = ProcessReport()["pid"].dump() + "-";
    for (const auto& file :
         std::filesystem::directory_iterator("/dev/shm/gpuguard-" + std::to_string(geteuid()))) {
      EXPECT_THAT(file.path().filename().string(), Not(StartsWith(prefix)));
    }
  }
}

TEST_F(Markers, WhereTheyCannotBeWrittenAreMissedOnce) {
  for (const char* lack : {"SIMGPU_NO_STREAM_WRITES", "SIMGPU_NO_PINNING"}) {
    const Result result =
        Run({Scenario("runs_ahead_cuda")}, {{"GPUGUARD_MARKERS", "1"}, {lack, "1"}});
    EXPECT_EQ(result.out, "status 700\n");
    EXPECT_EQ(Occurrences(result.err, "markers are off"), 1) << result.err;
    const Json finding = OnlyFinding("fault");
    EXPECT_EQ(finding["certain"], false);
    EXPECT_THAT(SuspectsOf(finding), Contains("consume"));
  }
}

TEST_F(Markers, KeepALongQueueCertainOnlyIfTheLogStillHasIt) {
  const Environment small = {{"GPUGUARD_LOG_SIZE", "256K"}};
  const Result result = Run({Scenario("runs_ahead_cuda"), "long"}, small);
  EXPECT_THAT(result.err, AllOf(HasSubstr("The log has wrapped over"), Not(HasSubstr("(certain"))));
  ExpectCertain(Run({Scenario("runs_ahead_cuda"), "long"},
                    {{"GPUGUARD_LOG_SIZE", "256K"}, {"GPUGUARD_MARKERS", "1"}}));
}

TEST_F(FirstCrash, MillionsOfFailingCallsLeaveTheEvidence) {
  const Result result = Run({Scenario("runs_ahead_cuda"), "echoes"});
  EXPECT_EQ(Occurrences(result.err, "gpuguard: "), 1);
  const Json finding = OnlyFinding("fault");
  EXPECT_EQ(finding["echoes"], 2'000'000);
  EXPECT_EQ(SuspectsOf(finding).at(0), "consume");
  EXPECT_EQ(finding["suspects"][0]["clues"][0]["kind"], "null");
}

class Graphs : public FirstCrash {
 protected:
  static Command Program(const std::string& mode) { return {Scenario("graphs_cuda"), mode}; }
  static std::string At(const std::string& label) { return SiteOf("graphs.cu", label); }
};

TEST_F(Graphs, AnArgumentThatWasFreedSinceTheCapture) {
  const std::string verdict = Run(Program("regrown"), {{"GPUGUARD_LOG_SIZE", "256K"}}).err;
  EXPECT_THAT(verdict,
              ContainsRegex("1\\. scale .* node 2 of 3[^\n]*\n    captured at  " + At("scale")));
  EXPECT_THAT(verdict, HasSubstr("replayed at  " + At("replay")));
  EXPECT_THAT(verdict,
              ContainsRegex("argument 1 [^\n]*allocated at " + At("buffer") +
                            "[^\n]*since the capture, freed by cudaFree at " + At("regrow")));
}

TEST_F(Graphs, ALongOneGivesItsKernelsAndThenTheExactNode) {
  for (const Environment& environment : {Environment(), kMarkers}) {
    const std::string verdict = Run(Program("long"), environment).err;
    EXPECT_THAT(verdict,
                AllOf(HasSubstr("captured at  " + At("odd")), HasSubstr("add  x100"),
                      HasSubstr("captured at  " + At("even")), Not(HasSubstr("(certain"))));
    const Json settled = Rerun(Program("long"), verdict);
    EXPECT_EQ(settled["proof"], "markers");
    EXPECT_EQ(settled["suspects"][0]["graph"]["node"], 137);
    EXPECT_EQ(settled["suspects"][0]["graph"]["nodes"], 200);
  }
}

TEST_F(Graphs, KeepTheirSitesAndTheProgramSeesNoChange) {
  for (const std::string mode : {"child", "set-child", "clone", "update", "set-node"}) {
    const std::string out = RunUnguarded(Program(mode)).out;
    EXPECT_THAT(out, EndsWith("status 700, sum 0\n"));
    for (const char* program : {"graphs_cuda", "graphs_static"}) {
      for (const Environment& environment : {Environment(), kGraphMarkers}) {
        SCOPED_TRACE(program + (" " + mode));
        const Result result = Run({Scenario(program), mode}, environment);
        EXPECT_EQ(result.out, out);
        const Json finding = OnlyFinding("fault");
        EXPECT_EQ(finding["certain"], !environment.empty()) << result.err;
        EXPECT_EQ(SuspectsOf(finding).at(0), mode == "set-node" ? "add" : "scale");
        EXPECT_THAT(finding["suspects"][0]["site"]["summary"],
                    StartsWith(At(mode == "set-node" ? "set" : "scale")));
      }
    }
  }
}

TEST_F(Graphs, MemoryThatTheyAllocateAnewIsNotCalledFreed) {
  Run(Program("reallocates"));
  const Json finding = OnlyFinding("fault");
  const Names suspects = SuspectsOf(finding);
  ASSERT_THAT(suspects, Contains("add"));
  EXPECT_THAT(finding["suspects"][std::ranges::find(suspects, "add") - suspects.begin()]["clues"],
              IsEmpty());
}

TEST_F(Graphs, OneThatCannotBeChangedIsMarkedAsAWhole) {
  const Result result = Run(Program("allocates"), kGraphMarkers);
  EXPECT_THAT(result.err, HasSubstr("a graph is marked only as a whole"));
  const Json finding = OnlyFinding("fault");
  EXPECT_THAT(SuspectsOf(finding), testing::UnorderedElementsAre("scale", "add"));
  EXPECT_EQ(finding["rerun_with"], nullptr);
}

}  // namespace
}  // namespace gpuguard::test

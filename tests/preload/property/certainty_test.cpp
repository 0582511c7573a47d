// Each way of ordering work, or of reaching the GPU, with the verdict that it must get.

#include "base/text.h"
#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

using testing::Contains;
using testing::UnorderedElementsAre;

const Environment kMarkers = {{"GPUGUARD_MARKERS", "1"}};

std::string Program(const std::string& name) { return BuildPath("tests/preload/property/" + name); }

// Runs programs as programs.py describes them, with each runtime.
class Ordering : public Guarded, public testing::WithParamInterface<std::string> {
 protected:
  // Work of size 1001 faults, and nothing runs until it is waited for.
  Json Verdict(const Names& calls, Environment environment = {}) {
    std::string text =
        "t0 @0 buffers\nt0 @0 stream s1 non-blocking\nt0 @0 stream s2 non-blocking\n"
        "t0 @0 event e1 untimed\n";
    for (const std::string& call : calls) text += Cat("t0 @1 ", call, '\n');
    WriteFile(folder_ / "program", text + "t0 @2 sync-device\n");
    environment.insert({{"SIMGPU_FAULT_SIZE", "1001"}, {"SIMGPU_PACE", "0"}});
    const Result result = Run({Program(GetParam()), folder_ / "program"}, environment);
    EXPECT_EQ(result.status, 0) << result.err;
    err_ = result.err;
    return OnlyFinding("fault");
  }

  void ExpectDoubt(const Json& verdict, const std::string& word) {
    EXPECT_EQ(verdict["certain"], false);
    EXPECT_THAT(verdict["doubts"].get<Names>(), Contains(HasSubstr(word)));
    EXPECT_THAT(err_, HasSubstr(word));
    Cli({"report", "--html", folder_ / "page.html"});
    EXPECT_THAT(ReadFile(folder_ / "page.html"), HasSubstr(word));
  }

  std::string err_;
};

INSTANTIATE_TEST_SUITE_P(On, Ordering, testing::Values("host", "host_static"),
                         [](const auto& info) { return info.param; });

TEST_P(Ordering, AnEventThatALaunchRecordsAgainNoLongerStandsForEarlierWork) {
  for (const char* kind : {"completion", "programmatic"}) {
    const Json verdict = Verdict({"launch s1 k1 1001", "record s1 e1",
                                  Cat("event-launch s2 e1 ", kind, " k2 1002"), "sync-event e1"});
    EXPECT_THAT(SuspectsOf(verdict), ElementsAre("k1", "k2")) << kind;
  }
}

TEST_P(Ordering, NorDoesItStandForThatLaunchButAPlainRecordCountsAgain) {
  EXPECT_THAT(SuspectsOf(Verdict({"event-launch s1 e1 completion k1 1001", "sync-event e1",
                                  "launch s2 k2 1002", "record s2 e1", "sync-event e1"})),
              ElementsAre("k1"));
}

TEST_P(Ordering, AStreamJoinsACaptureByTheEventOfALaunch) {
  const Json verdict = Verdict({"capture s1 global", "event-launch s1 e1 programmatic k2 1002",
                                "wait s2 e1", "launch s2 k3 1003", "record s2 e1", "wait s1 e1",
                                "end-capture s1 g1", "launch s1 k1 1001"});
  EXPECT_THAT(SuspectsOf(verdict), ElementsAre("k1"));
}

TEST_P(Ordering, AnEventThatANodeRecordsProvesNothingHoweverTheNodeWasMade) {
  for (const char* way : {"plain", "generic", "set", "set-exec", "captured"}) {
    const Json verdict = Verdict({Cat("recorder x1 e1 ", way), "launch s1 k1 1001", "record s1 e1",
                                  "replay s2 x1", "sync-event e1", "launch s2 k2 1002"});
    EXPECT_THAT(SuspectsOf(verdict), ElementsAre("k1", "k2")) << way;
  }
}

TEST_P(Ordering, NorDoesOneThatAnotherProcessCanRecord) {
  const Json verdict = Verdict({"event e2 shared", "launch s1 k1 1001", "record s1 e2",
                                "record-elsewhere e2", "sync-event e2", "launch s2 k2 1002"});
  EXPECT_THAT(SuspectsOf(verdict), ElementsAre("k1", "k2"));
}

TEST_P(Ordering, APrimaryContextsSyncOrEventCoversItsGreenContexts) {
  for (const char* stream : {"context-stream c1 s3", "context-stream c1 s3 converted"}) {
    for (const char* wait : {"sync-device", "context-record primary e1"}) {
      const Json verdict = Verdict({"context c1", stream, "launch s3 k2 1002", "launch s1 k3 1003",
                                    wait, "sync-event e1", "launch s3 k1 1001"});
      EXPECT_THAT(SuspectsOf(verdict), ElementsAre("k1")) << stream << ", " << wait;
      EXPECT_EQ(verdict["certain"], true);
    }
  }
}

TEST_P(Ordering, AGreenContextsSyncOrEventCoversNoOther) {
  for (const char* wait :
       {"context-sync c1 converted", "context-record c1 e1", "context-record c1 e1 converted"}) {
    const Json verdict = Verdict({"context c1", "context c2", "context-stream c1 s3",
                                  "context-stream c2 s4", "launch s1 k1 1001", "launch s3 k3 1003",
                                  "launch s4 k4 1004", wait, "sync-event e1"});
    EXPECT_THAT(SuspectsOf(verdict), ElementsAre("k1", "k4")) << wait;
  }
}

TEST_P(Ordering, NorDoesAnotherGpusSyncCoverAGreenContext) {
  EXPECT_THAT(SuspectsOf(Verdict({"context c1", "device 1", "context-stream c1 s3", "device 0",
                                  "launch s3 k1 1001", "device 1", "sync-device", "device 0"})),
              ElementsAre("k1"));
}

TEST_P(Ordering, ACopyWaitsOrNotByItsPointers) {
  for (const char* copy : {"d>d 256 d>h", "d>d 70000 h>d", "d>d 70000 default"}) {
    EXPECT_THAT(SuspectsOf(Verdict({"launch null k1 1001", Cat("blocking-copy ", copy)})),
                Contains("k1"))
        << copy;
  }
  for (const char* copy : {"d>h 256", "d>p 256", "d>h 256 default", "d>p 256 default"}) {
    const Json verdict =
        Verdict({"launch null k2 1002", Cat("blocking-copy ", copy), "launch s1 k1 1001"});
    EXPECT_EQ(verdict["certain"], true) << copy;
  }
}

TEST_P(Ordering, AWaitForAValueIsASuspect) {
  const Json verdict = Verdict({"wait-value s2", "launch s1 k1 1001"});
  EXPECT_THAT(SuspectsOf(verdict), ElementsAre("k1", StartsWith("cuStreamWaitValue32")));
}

TEST_P(Ordering, MarkersDoNotClearAProgrammaticLaunchBehindARunningKernel) {
  // The first kernel never ends, so the second can fault only by overlapping it.
  Environment environment = {{"GPUGUARD_MARKERS", "1"}, {"SIMGPU_HANG", "k2"}, {"SIMGPU_PACE", ""}};
  const Json verdict = Verdict({"launch s1 k2 1002", "early-launch s1 k1 1001"}, environment);
  EXPECT_THAT(SuspectsOf(verdict), ElementsAre("k2", "k1"));
  ExpectDoubt(verdict, "A programmatic launch may overlap");
}

TEST_P(Ordering, ButTheyClearOneBehindAKernelThatHasNotBegun) {
  const Json verdict =
      Verdict({"launch s1 k1 1001", "launch s1 k2 1002", "early-launch s1 k3 1003"}, kMarkers);
  EXPECT_THAT(SuspectsOf(verdict), ElementsAre("k1"));
  EXPECT_EQ(verdict["certain"], true);
}

TEST_P(Ordering, AGraphThatAKernelMayLaunchIsASuspect) {
  for (const char* way : {"flags", "params"}) {
    for (const char* mode : {"GPUGUARD_MARKERS", "GPUGUARD_GRAPH_MARKERS", "GPUGUARD_SYNC"}) {
      const Json verdict =
          Verdict({Cat("device-graph x1 ", way, " k1 1001"), "launcher x2 x1", "replay s1 x2"},
                  {{mode, "1"}});
      ASSERT_THAT(SuspectsOf(verdict), Contains("k1")) << mode;
      EXPECT_EQ(verdict["suspects"].back()["graph"]["from_device"], true);
      ExpectDoubt(verdict, "instantiated for device launch");
    }
  }
}

TEST_P(Ordering, NothingIsCertainUnderMps) {
  for (const char* sync : {"0", "1"}) {
    const Json verdict =
        Verdict({"launch s1 k1 1001"}, {{"SIMGPU_MPS", "1"}, {"GPUGUARD_SYNC", sync}});
    EXPECT_THAT(SuspectsOf(verdict), ElementsAre("k1"));
    ExpectDoubt(verdict, "shared through MPS");
    EXPECT_THAT(err_, Not(HasSubstr("for certain")));
  }
}

TEST_P(Ordering, NorOnceALimitOfTheDeviceRuntimeIsSet) {
  ExpectDoubt(Verdict({"nest-launches", "launch s1 k1 1001"}), "dynamic parallelism");
}

TEST_P(Ordering, NoOrderIsClaimedWithoutAHint) {
  for (const int count : {2, 12}) {
    Names calls;
    for (int i = 0; i < count; ++i) calls.push_back(Cat("launch s1 k", i, ' ', 1000 + i));
    const Json verdict = Verdict(calls);
    for (const Json& suspect : verdict["suspects"]) EXPECT_EQ(suspect.at("hint_rank"), nullptr);
    Cli({"report", "--html", folder_ / "page.html"});
    for (const std::string& text : {err_, Cli({"report"}).out, ReadFile(folder_ / "page.html")}) {
      EXPECT_THAT(text, HasSubstr("No hint favours any, so their order means nothing."));
      EXPECT_THAT(text, Not(HasSubstr("likel")));
    }
  }
}

TEST_P(Ordering, AHintOrdersOnlyTheSuspectsThatItSetsApart) {
  Names calls;
  for (int i = 2; i < 10; ++i) calls.push_back(Cat("launch s1 k", i, " 1000"));
  const Names step = calls;
  calls.emplace_back("sync s1");
  calls.insert(calls.end(), step.begin(), step.end());
  calls.emplace_back("launch s1 k1 1001");
  Json suspects = Verdict(calls)["suspects"];
  EXPECT_THAT(err_, HasSubstr("A hint points to the first, and to no other.\n  1. k1 "));
  EXPECT_EQ(suspects[0]["hint_rank"], 1);
  EXPECT_EQ(suspects[1]["hint_rank"], nullptr);

  calls.emplace_back("launch s1 k10 1000");
  suspects = Verdict(calls)["suspects"];
  EXPECT_THAT(err_, HasSubstr("Hints point to the first 2, and single out none."));
  EXPECT_EQ(suspects[1]["hint_rank"], 1);
}

class Certainty : public Guarded {
 protected:
  Result Fault(Command arguments, const Environment& environment = {}) {
    arguments.insert(arguments.begin(), Program("blind_spots"));
    return Run(arguments, environment, {"--fault", "bad_*"});
  }
  Names Caveats() const { return OnlyFinding("fault")["doubts"]; }
};

TEST_F(Certainty, IsLostWithOptixOrAGraphicsContext) {
  Fault({"plain"});
  EXPECT_EQ(OnlyFinding("fault")["certain"], true);
  Fault({"library", Program("libnvoptix.so.1")});
  EXPECT_THAT(Caveats(), ElementsAre(HasSubstr("OptiX")));
  Fault({"graphics"});
  EXPECT_THAT(Caveats(), ElementsAre(HasSubstr("graphics API")));
}

TEST_F(Certainty, IsLostWhereNvccHasLinkedTheDeviceRuntime) {
  EXPECT_EQ(Run({Program("nests")}, {}, {"--fault", "parent"}).status, 0);
  EXPECT_THAT(Caveats(), ElementsAre(HasSubstr("dynamic parallelism")));
  EXPECT_EQ(Run({Program("separate")}, {}, {"--fault", "parent"}).status, 0);
  EXPECT_EQ(OnlyFinding("fault")["certain"], true);
}

TEST_F(Certainty, AnUnknownErrorFromAWaitGetsSuspects) {
  const Result result = Fault({"plain"}, {{"SIMGPU_FAULT_CODE", "999"}});
  EXPECT_THAT(result.err, StartsWith("gpuguard: unknown error (cudaErrorUnknown) on GPU 0"));
  EXPECT_THAT(SuspectsOf(OnlyFinding("fault")), ElementsAre("bad_first"));
  EXPECT_THAT(Caveats(), ElementsAre(HasSubstr("outside the process")));
}

TEST_F(Certainty, AGpuThatWorkedOnAfterAFaultGetsAVerdictOfItsOwn) {
  for (const Environment& environment : {Environment(), kMarkers}) {
    const Result result = Fault({"in-turn"}, environment);
    EXPECT_EQ(result.out, "700 0 700 700 700 ");
    EXPECT_EQ(Occurrences(result.err, "gpuguard: illegal memory access"), 2);
    EXPECT_THAT(result.err, HasSubstr("1. bad_second"));
    const Json findings = Findings();
    ASSERT_EQ(findings.size(), 2);
    EXPECT_THAT(SuspectsOf(findings[0]), ElementsAre("bad_first"));
    EXPECT_EQ(findings[0]["echoes"], 2);
    EXPECT_THAT(SuspectsOf(findings[1]), ElementsAre("bad_second"));
    EXPECT_EQ(findings[1]["device"], 1);
    EXPECT_EQ(findings[1]["first"], false);
    EXPECT_EQ(findings[1]["certain"], false);
  }
}

TEST_F(Certainty, AnErrorThatTheFirstVerdictCanExplainIsAnEcho) {
  EXPECT_EQ(Occurrences(Fault({"together"}).err, "gpuguard: "), 1);
  EXPECT_THAT(SuspectsOf(OnlyFinding("fault")), UnorderedElementsAre("bad_first", "bad_second"));
}

class HipOrdering : public Guarded, public testing::WithParamInterface<std::string> {
 protected:
  Json Verdict(const std::string& mode, const Environment& environment = {}) {
    out_ = Run({Program("orders"), mode}, environment, FlagsFor(GetParam())).out;
    return OnlyFinding("fault");
  }

  std::string out_;
};

INSTANTIATE_TEST_SUITE_P(On, HipOrdering, testing::ValuesIn(HipBuilds()),
                         [](const auto& info) { return info.param; });

TEST_P(HipOrdering, ACopyWaitsOrNotByItsPointers) {
  for (const char* mode : {"said-to-host", "said-from-host"}) {
    EXPECT_THAT(SuspectsOf(Verdict(mode)), Contains("fill")) << mode;
  }
  for (const char* mode : {"to-pageable", "to-pinned"}) {
    EXPECT_THAT(SuspectsOf(Verdict(mode)), ElementsAre("store")) << mode;
    EXPECT_EQ(out_, "last error 0\n");
  }
}

TEST_P(HipOrdering, MarkersDoNotClearALaunchInAnyOrder) {
  EXPECT_EQ(Verdict("in-order", kMarkers)["certain"], true);
  const Json verdict = Verdict("any-order", kMarkers);
  EXPECT_THAT(SuspectsOf(verdict), ElementsAre("store", "fill"));
  EXPECT_THAT(verdict["doubts"].get<Names>(), ElementsAre(HasSubstr("any-order")));
}

// HIP 5.2 runs an extended launch at once, and later releases capture it.
TEST_P(HipOrdering, ALaunchDuringACaptureIsASuspectWhetherItRanOrWasReplayed) {
  EXPECT_THAT(SuspectsOf(Verdict("capture")), Contains("store"));
}

}  // namespace
}  // namespace gpuguard::test

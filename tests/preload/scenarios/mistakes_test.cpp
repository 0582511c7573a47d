// Errors that show far from their cause, or not at all.

#include <csignal>
#include <filesystem>
#include <set>
#include <sstream>

#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

using testing::ContainsRegex;
using testing::SizeIs;

const Environment kSmallLog = {{"GPUGUARD_LOG_SIZE", "256K"}};

std::string At(const std::string& label) { return SiteOf("mistakes.cu", label); }
std::string InScript(const std::string& label) { return SiteOf("mistakes.py", label); }

// "NAME:LINE" of a call in a report.
std::string Where(const Json& call) {
  const std::string summary = call.at("site").at("summary");
  return summary.substr(0, summary.find(' '));
}

class Mistakes : public Guarded {
 protected:
  Result Make(const std::string& build, Command arguments, const Environment& environment = {},
              const Command& flags = {}) {
    std::filesystem::remove_all(folder_ / "logs");
    arguments.insert(arguments.begin(), Scenario("mistakes_" + build));
    return Run(arguments, environment, flags);
  }

  Result Script(Command arguments) {
    std::filesystem::remove_all(folder_ / "logs");
    arguments.insert(arguments.begin(),
                     {"python3", SourcePath("tests/preload/scenarios/mistakes.py")});
    return Run(arguments);
  }

  void ExpectSilence(const Result& result) const {
    EXPECT_EQ(result.err, "");
    const Result report = Cli({"report"});
    EXPECT_EQ(report.status, 0) << report.out;
  }

  // The report has every line of the verdict, and may add frames.
  void ExpectSameInReport(const Result& result) const {
    const Result report = Cli({"report"});
    EXPECT_EQ(report.status, 1);
    EXPECT_EQ(Occurrences(result.err, "gpuguard: "), 1) << result.err;
    std::istringstream lines(result.err.substr(0, result.err.find("  Full report")));
    for (std::string line; std::getline(lines, line);) EXPECT_THAT(report.out, HasSubstr(line));
  }
};

TEST_F(Mistakes, AStaleErrorNamesWhoLeftItAndWhoReadIt) {
  for (const char* how : {"device", "probe"}) {
    SCOPED_TRACE(how);
    const Result result = Make("cuda", {std::string("stale-") + how});
    EXPECT_EQ(result.out, "check 101\n");
    EXPECT_THAT(result.err,
                StartsWith("gpuguard: no such GPU (cudaErrorInvalidDevice) is a stale"));
    EXPECT_THAT(result.err, ContainsRegex("Left by cuda[^\n]*\n    called at    " + At(how)));
    ExpectSameInReport(result);
    const Json finding = OnlyFinding("stale-error");
    EXPECT_EQ(Where(finding["left_by"]), At(how));
    EXPECT_EQ(Where(finding["read_by"]), At("check"));
    EXPECT_EQ(finding["read_after"]["kernel"], "innocent(int*)");
  }
}

TEST_F(Mistakes, AnIgnoredAllocationFailureOrLaunchGoesStaleToo) {
  for (const auto& [how, first] : {std::pair("oom", "oom"), std::pair("launch", "failed-launch")}) {
    Make("cuda", {std::string("stale-") + how});
    const Json findings = Findings();
    ASSERT_THAT(findings, SizeIs(2)) << how;
    EXPECT_EQ(findings[0]["kind"], first);
    EXPECT_EQ(Where(findings[1]["left_by"]), At(how));
  }
}

TEST_F(Mistakes, AnotherLibrarysCheckOfASyncReadsAStaleError) {
  EXPECT_EQ(Script({"other_library", Scenario("extension.so")}).out, "101\n");
  const Json finding = OnlyFinding("stale-error");
  EXPECT_EQ(Where(finding["left_by"]), InScript("left"));
  EXPECT_EQ(PlaceOf(finding["read_by"]["site"]["native"][0]), SiteOf("extension.cu", "check"));
}

TEST_F(Mistakes, EachRuntimeHasItsOwnLastError) {
  EXPECT_EQ(Script({"two_runtimes"}).out, "101\n0 101\n");
  EXPECT_EQ(Where(OnlyFinding("stale-error")["left_by"]), InScript("left in 12"));
}

TEST_F(Mistakes, OnHipAnErrorGoesStaleOnlyFromRocm7) {
  for (const std::string& build : HipBuilds()) {
    const Result result = Make(build, {"stale-probe"});
    EXPECT_EQ(result.out, "check 0\n");
    ExpectSilence(result);
  }
  EXPECT_EQ(Script({"hip7", Scenario("hip7.so")}).out, "0 101\n");
  const Json finding = OnlyFinding("stale-error");
  EXPECT_EQ(finding["error"], "hipErrorInvalidDevice");
  EXPECT_EQ(Where(finding["left_by"]), InScript("left in HIP"));
  EXPECT_EQ(Where(finding["read_by"]), InScript("read in HIP"));
}

TEST_F(Mistakes, ErrorsThatAreClearedRetriedOrNoErrorsStaySilent) {
  Names builds = Builds();
  builds.emplace_back("static");
  for (const std::string& build : builds) {
    for (const std::string mode : {"healthy", "notready", "launch-noticed", "launch-fatal"}) {
      // A static runtime puts errors into words out of our sight.
      if (build == "static" && mode == "launch-noticed") continue;
      SCOPED_TRACE(testing::Message() << build << " " << mode);
      const Result result = Make(build, {mode});
      EXPECT_EQ(result.status, mode == "launch-fatal" ? 1 : 0) << result.out;
      EXPECT_EQ(result.out == "query 600\n", mode == "notready");
      ExpectSilence(result);
    }
  }
  ExpectSilence(Script({"driver_launch", "noticed"}));
}

TEST_F(Mistakes, ADroppedLaunchErrorIsReportedAtExit) {
  const Result result = Make("cuda", {"launch-refused", "3"}, {{"SIMGPU_FAULT_CODE", "701"}},
                             {"--fault", "normalise"});
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.err, HasSubstr("Never ran (3 launches): normalise"));
  EXPECT_THAT(result.err, HasSubstr("called at    " + At("dropped")));
  EXPECT_THAT(result.err, HasSubstr("__launch_bounds__"));
  ExpectSameInReport(result);
  const Json finding = OnlyFinding("failed-launch");
  EXPECT_EQ(finding["error"], "cudaErrorLaunchOutOfResources");
  EXPECT_THAT(SuspectsOf(finding), ElementsAre("normalise"));
  EXPECT_EQ(Where(finding["suspects"][0]), At("normalise"));
  EXPECT_EQ(Where(finding["dropped_by"]), At("dropped"));
}

// Only the exit status tells that this one went unnoticed, and by then every library has ended.
TEST_F(Mistakes, ALaunchThatFailsAsTheLastCallIsReported) {
  const Result result = Make("cuda", {"last"});
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.err, HasSubstr("launched at  " + At("launch")));
  ExpectSameInReport(result);
}

TEST_F(Mistakes, AFailedLaunchsFateIsToldAsFarAsItCanBeSeen) {
  Names builds = Builds();
  builds.emplace_back("static");
  for (const std::string& build : builds) {
    for (const std::string how : {"read", "unread"}) {
      SCOPED_TRACE(testing::Message() << build << " " << how);
      const Result result = Make(build, {"launch-" + how, "4"});
      EXPECT_EQ(result.status, 0);
      EXPECT_THAT(result.err, HasSubstr("Never ran (4 launches): normalise"));
      const Json finding = OnlyFinding("failed-launch");
      EXPECT_EQ(Where(finding["suspects"][0]), At("normalise"));
      const bool erased = build.starts_with("hip") && how == "unread";
      EXPECT_EQ(finding["fate"], build == "static" ? "returned" : erased ? "overwritten" : how);
      if (erased) {
        EXPECT_EQ(Where(finding["dropped_by"]), At("last sync"));
      }
    }
  }
  EXPECT_THAT(Script({"driver_launch", "dropped"}).err, HasSubstr("Never ran (1 launch): wide"));
  EXPECT_EQ(Where(OnlyFinding("failed-launch")["suspects"][0]), InScript("launch"));
}

TEST_F(Mistakes, ASpoiledCaptureNamesTheCallOnWhicheverThread) {
  for (const char* build : {"cuda", "static"}) {
    for (const std::string how : {"malloc", "thread", "sync", "legacy"}) {
      SCOPED_TRACE(build + (" " + how));
      const Result result = Make(build, {"capture-" + how});
      EXPECT_EQ(result.out, "capture 901\n");
      EXPECT_EQ(Occurrences(result.err, "on another thread"), how == "thread" ? 1 : 0);
      ExpectSameInReport(result);
      const Json finding = OnlyFinding("spoiled-capture");
      EXPECT_EQ(finding["certain"], true);
      EXPECT_EQ(Where(finding["spoiled_by"]), At(how == "thread" ? "malloc" : how));
      EXPECT_EQ(Where(finding["begun_by"]), At("begin"));
      EXPECT_EQ(Where(finding["reported_by"]), At("captured"));
    }
  }
}

// HIP's releases differ in which calls spoil a capture.
TEST_F(Mistakes, OnHipACaptureIsCalledSpoiledOnlyIfItIs) {
  for (const std::string& build : HipBuilds()) {
    for (const char* how : {"malloc", "sync"}) {
      SCOPED_TRACE(testing::Message() << build << " " << how);
      const Result result = Make(build, {std::string("capture-") + how});
      if (result.out == "capture 0\n") {
        ExpectSilence(result);
      } else {
        EXPECT_EQ(Where(OnlyFinding("spoiled-capture")["spoiled_by"]), At(how));
      }
    }
  }
}

TEST_F(Mistakes, ACaptureIsNotBlamedOnWhatSpoiledAnother) {
  ExpectSilence(Make("cuda", {"capture-local"}));
  Make("cuda", {"captures"});
  const Json findings = Findings();
  ASSERT_THAT(findings, SizeIs(2));
  EXPECT_EQ(Where(findings[0]["spoiled_by"]), At("inner"));
  EXPECT_EQ(Where(findings[1]["spoiled_by"]), At("outer"));
}

TEST_F(Mistakes, AProgramThatEndsAtTheForbiddenCallIsToldOfTheCapture) {
  const Result result = Make("cuda", {"capture-dies"});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("Capture began  " + At("begin")));
  EXPECT_EQ(OnlyFinding("spoiled-capture")["reported_by"], nullptr);
}

TEST_F(Mistakes, AForkedChildNamesTheParentsLine) {
  const Result result = Script({"fork"});
  EXPECT_EQ(result.out, "3\n");
  EXPECT_THAT(result.err, HasSubstr("by cuInit\n    called at    " + InScript("import")));
  ExpectSameInReport(result);
  EXPECT_THAT(LogFiles(), SizeIs(1));
  EXPECT_EQ(Where(OnlyFinding("fork-after-init")["reported_by"]), InScript("child"));

  for (const char* build : {"cuda", "static"}) {
    EXPECT_EQ(Make(build, {"fork-calls", "3"}).out, "child 3\n");
    const Json finding = OnlyFinding("fork-after-init");
    EXPECT_EQ(Where(finding["initialised_by"]), At("count")) << build;
    EXPECT_EQ(Where(finding["reported_by"]), At("child")) << build;
  }
}

TEST_F(Mistakes, AChildThatOnlyCleansUpIsLeftAlone) {
  const Result result = Make("cuda", {"fork-frees"});
  EXPECT_THAT(result.out, StartsWith("child 3\n"));
  EXPECT_EQ(result.err, "");
}

TEST_F(Mistakes, ALaunchWhoseFailureEndsItsThreadWasNoticed) {
  const Result result = Make("cuda", {"checked"});
  EXPECT_EQ(result.out + result.err, "1\n1\n");
}

TEST_F(Mistakes, InitialisingAloneLeavesNoFile) {
  EXPECT_EQ(Script({"fork_first"}).err, "");
  EXPECT_THAT(LogFiles(), IsEmpty());
  EXPECT_EQ(Make("cuda", {"fork-idle"}).err, "");
  EXPECT_THAT(LogFiles(), IsEmpty());
}

TEST_F(Mistakes, ErrorsAtExitAreNoFindings) {
  const Result result = Make("cuda", {"exit"});
  EXPECT_EQ(result.out, "freed with 4\n");
  ExpectSilence(result);
  EXPECT_THAT(Cli({"report"}).out,
              ContainsRegex("No failure found.*" + At("destructor") + "[^\n]*\n    Harmless"));
  // The child runs its parent's destructors, and a static runtime hands their calls on.
  ExpectSilence(Make("static", {"fork-exits"}));
}

TEST_F(Mistakes, AHardwareErrorNamesTheHostAndTheGpuAndNoKernel) {
  for (const char* code : {"214", "220"}) {
    const Result result =
        Run({Scenario("every_kind_cuda")},
            {{"SIMGPU_FAULT_CODE", code}, {"SIMGPU_TRACE", folder_ / code}}, {"--fault", "*fill*"});
    const std::string uuid = "GPU-51515151-5151-5151-5151-515151515101";
    EXPECT_THAT(result.err, HasSubstr("on GPU 1, host " + std::string(ProcessReport()["host"])));
    EXPECT_THAT(result.err, HasSubstr("hardware error, seen by " + uuid));
    EXPECT_THAT(result.err, Not(HasSubstr("fill")));
    ExpectSameInReport(result);
    const Json finding = OnlyFinding("fault");
    EXPECT_EQ(finding["gpu_uuid"], uuid);
    EXPECT_THAT(finding["suspects"], IsEmpty());
    const std::string calls = ReadFile(folder_ / code);
    EXPECT_LT(calls.rfind("cuDeviceGetUuid"), calls.find("cuLaunchKernel"));
  }
}

TEST_F(Mistakes, EachClassOfErrorHasAdviceOfItsOwn) {
  const Names codes = {"209", "214", "220", "700", "701", "702", "710", "715", "716", "719"};
  std::set<std::string> seen;
  for (const std::string& code : codes) {
    const Result result =
        Make("cuda", {"launch-refused"}, {{"SIMGPU_FAULT_CODE", code}}, {"--fault", "normalise"});
    const Names advice = Findings().at(0).at("advice");
    ASSERT_THAT(advice, SizeIs(2)) << code;
    EXPECT_THAT(advice[1], HasSubstr("will not help")) << code;
    EXPECT_THAT(result.err, HasSubstr("  " + advice[0] + "\n  " + advice[1] + "\n")) << code;
    seen.insert(advice[0]);
  }
  EXPECT_THAT(seen, SizeIs(codes.size()));
}

TEST_F(Mistakes, RepeatsAreFoldedAndOutliveTheRingAndSigkill) {
  for (const auto& [mode, kind] :
       {std::pair("stale-device", "stale-error"), std::pair("launch-read", "failed-launch"),
        std::pair("capture-malloc", "spoiled-capture")}) {
    SCOPED_TRACE(mode);
    const Result result = Make("cuda", {mode, "2000", "kill"}, kSmallLog, {"--instant"});
    EXPECT_EQ(result.status, 128 + SIGKILL);
    EXPECT_LE(Occurrences(result.err, "gpuguard: "), 1);
    EXPECT_THAT(EventsOfKind("last-error"), IsEmpty());
    EXPECT_EQ(OnlyFinding(kind)["count"], 2000);
  }
}

TEST_F(Mistakes, StderrAndTheLogTakeOnlySoMany) {
  const Result result = Make("cuda", {"many"});
  EXPECT_EQ(Occurrences(result.err, "is a stale error"), 5);
  EXPECT_THAT(result.err, EndsWith("gpuguard report has them\n"));
  EXPECT_THAT(Findings(), SizeIs(12));
  Make("cuda", {"many"}, kSmallLog);
  EXPECT_THAT(Findings(), SizeIs(4));
  EXPECT_THAT(Cli({"report"}).out, HasSubstr("(8 dropped)"));
}

}  // namespace
}  // namespace gpuguard::test

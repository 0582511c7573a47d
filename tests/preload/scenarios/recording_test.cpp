// What goes into the log, by which routes, and where the log goes.

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

using Recording = Guarded;

TEST_F(Recording, EveryKindOfCallIsRecordedOnceAndChangesNothing) {
  for (const std::string& build : Builds()) {
    const Command command = {Scenario("every_kind_" + build)};
    const Result result = Run(command);
    EXPECT_EQ(result.out, RunUnguarded(command).out);
    EXPECT_EQ(result.out, "value 1.5, refused 101, last error 101\n");
    EXPECT_EQ(result.err, "");

    const std::vector<Json> events = Events();
    Names kinds;
    for (const Json& event : events) kinds.push_back(event["kind"]);
    // Reading the last error is an event only when there is one.
    ASSERT_THAT(
        kinds, testing::ElementsAreArray({"device",  "alloc",  "stream",  "event",  "set",
                                          "launch",  "event",  "sync",    "query",  "copy",
                                          "capture", "launch", "capture", "graph",  "graph-launch",
                                          "sync",    "stream", "free",    "device", "last-error"}));
    const Json& alloc = events[1];
    EXPECT_EQ(alloc["api"], ApiPrefix(build) + "Malloc");
    EXPECT_EQ(alloc["bytes"], 4096);
    EXPECT_EQ(alloc["device"], 1);
    EXPECT_EQ(alloc["status"], 0);
    EXPECT_EQ(alloc["thread"], alloc["pid"]);
    EXPECT_EQ(alloc["address"], events[17]["address"]);
    EXPECT_THAT(alloc["site"]["summary"], StartsWith(SiteOf("every_kind.cu", "malloc")));

    const Json& launch = events[5];
    EXPECT_EQ(launch["api"], build == "cuda" ? "__cudaLaunchKernel" : "hipLaunchKernel");
    EXPECT_EQ(launch["kernel"], "void demo::fill<float>(float*, float)");
    EXPECT_EQ(launch["grid"], Json({2, 3, 4}));
    EXPECT_EQ(launch["block"], Json({8, 2, 1}));
    EXPECT_EQ(launch["shared_bytes"], 64);
    EXPECT_EQ(launch["stream"], events[2]["stream"]);
    EXPECT_FALSE(launch.contains("captured"));
    EXPECT_EQ(events[11]["captured"], true);
    EXPECT_EQ(events[9]["default_stream"], "legacy");
    EXPECT_EQ(events[18]["status"], 101);
  }
}

TEST_F(Recording, InlinedFramesAreNamed) {
  for (const std::string& build : Builds()) {
    Run({Scenario("every_kind_" + build)});
    const Json frames = EventsOfKind("launch").at(0)["site"]["native"];
    const auto inlined =
        std::ranges::find(frames, SiteOf("every_kind.cu", "inlined launch"), PlaceOf);
    ASSERT_NE(inlined, frames.end()) << frames.dump(1);
    EXPECT_EQ((*inlined)["inlined"], true);
    EXPECT_EQ(PlaceOf(inlined[1]), SiteOf("every_kind.cu", "caller of inlined launch"));
  }
}

TEST_F(Recording, TheDriverIsSeenByEveryRoute) {
  for (const std::string route : {"linked", "dlsym", "resolver"}) {
    SCOPED_TRACE(route);
    const Result result = Run({Scenario("by_name"), route}, {}, {"--fault", "*kernel*"});
    // What comes from cuGetProcAddress may be called by a vendor's runtime.
    EXPECT_EQ(result.out,
              route == "resolver" ? "returned 2\nstatus 700\n" : "caught\nstatus 700\n");
    EXPECT_EQ(EventsOfKind("alloc").size(), 2);
    const Json suspect = Findings().at(1)["suspects"].at(0);
    EXPECT_EQ(suspect["kernel"], "kernel(float*)");
    EXPECT_EQ(suspect["device"], 1);
    EXPECT_THAT(suspect["site"]["summary"], StartsWith(SiteOf("by_name.cpp", "launch")));
  }
}

TEST_F(Recording, TheRuntimesAreSeenThroughDlsym) {
  std::vector<std::pair<std::string, std::string>> runtimes = {{"libcudart.so.12", "cuda"},
                                                               {"libcudart.so.13", "cuda"}};
  for (const std::string& build : HipBuilds()) runtimes.emplace_back("libamdhip64.so", build);
  for (const auto& [library, build] : runtimes) {
    const std::string prefix = ApiPrefix(build);
    const Result result =
        Run({"python3", SourcePath("tests/preload/scenarios/runtime_by_name.py"), library, prefix},
            {}, FlagsFor(build));
    EXPECT_EQ(result.out, "0\n0\n") << library << result.err;
    const std::vector<Json> events = Events();
    ASSERT_EQ(events.size(), 2) << library;
    EXPECT_EQ(events[0]["api"], prefix + "Malloc");
    EXPECT_EQ(PlaceOf(events[0]["site"]["python"].at(0)), SiteOf("runtime_by_name.py", "malloc"));
  }
}

TEST_F(Recording, ThreadsAreToldApart) {
  EXPECT_EQ(Run({Scenario("many_threads_cuda")}).out, "status 0\n");
  std::map<std::pair<int, int>, int> launches;
  for (const Json& event : EventsOfKind("launch")) ++launches[{event["thread"], event["stream"]}];
  EXPECT_THAT(launches,
              testing::AllOf(testing::SizeIs(4), testing::Each(testing::Pair(testing::_, 200))));
}

TEST_F(Recording, TraceGoesToStderrOrAFile) {
  const std::string line = "cudaMalloc\\(4 KiB, 0x[0-9a-f]+, GPU 1\\) -> ok at " +
                           SiteOf("every_kind.cu", "malloc") + " in main\n";
  const Result result = Run({Scenario("every_kind_cuda")}, {{"GPUGUARD_TRACE", "stderr"}});
  EXPECT_THAT(result.err, testing::ContainsRegex(line));
  EXPECT_EQ(Occurrences(result.err, "\n"), Events().size());

  EXPECT_EQ(Run({Scenario("every_kind_cuda")}, {{"GPUGUARD_TRACE", folder_ / "trace"}}).err, "");
  EXPECT_THAT(ReadFile(folder_ / "trace"), testing::ContainsRegex(line));

  const Result failed =
      Run({Scenario("every_kind_cuda")}, {{"GPUGUARD_TRACE", folder_ / "no/trace"}});
  EXPECT_EQ(failed.status, 0);
  EXPECT_THAT(failed.err, testing::MatchesRegex("gpuguard: cannot write the trace [^\n]*\n"));
}

TEST_F(Recording, NoGpuCallMeansNoFileAndNoOutput) {
  const Result result = Run(
      {"python3", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", Scenario("extension.so")},
      {{"GPUGUARD_TYPO", "1"}, {"GPUGUARD_VERBOSITY", "debug"}});
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.err, "");
  EXPECT_FALSE(std::filesystem::exists(folder_ / "logs"));
}

TEST_F(Recording, SwitchedOffItDoesNothing) {
  const Result result = Run({Scenario("out_of_bounds_cuda")}, {{"GPUGUARD", "Off"}});
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(result.err, "");
  EXPECT_THAT(LogFiles(), IsEmpty());
}

TEST_F(Recording, ABadSettingCostsOneWarning) {
  const Result result = Run({Scenario("every_kind_cuda")}, {{"GPUGUARD_SNYC", "1"}});
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(
      result.err,
      "gpuguard: GPUGUARD_SNYC is not a setting, and is ignored; did you mean GPUGUARD_SYNC?\n");
}

TEST_F(Recording, TheLogIsPrivateAndHasItsSize) {
  Run({Scenario("every_kind_cuda")}, {{"GPUGUARD_DIR", ""}, {"TMPDIR", folder_.path()}});
  const std::string folder = folder_ / ("gpuguard-" + std::to_string(geteuid()));
  const std::string log = std::filesystem::directory_iterator(folder)->path();
  EXPECT_THAT(log, testing::ContainsRegex("-[0-9]+-[0-9]+\\.gpuguard$"));
  struct stat status {};
  ASSERT_EQ(stat(folder.c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 0777, 0700);
  ASSERT_EQ(stat(log.c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 0777, 0600);
  EXPECT_EQ(status.st_size, 16 << 20);
  EXPECT_EQ(RunCommand({BuildPath("gpuguard"), "report"}, {{"TMPDIR", folder_.path()}}).status, 0);
}

TEST_F(Recording, WithoutAFolderTheVerdictStillPrints) {
  WriteFile(folder_ / "logs", "a file is in the way");
  const Result result = Run({Scenario("out_of_bounds_cuda")}, {{"GPUGUARD_SYNC", "1"}});
  EXPECT_THAT(result.err, StartsWith("gpuguard: cannot keep a log in "));
  EXPECT_THAT(result.err, HasSubstr("Faulting kernel (certain"));
  EXPECT_THAT(result.err, Not(HasSubstr("Full report")));
}

TEST_F(Recording, ALogForANetworkFolderLivesLocallyAndIsCopiedOver) {
  const std::string local = folder_ / ("gpuguard-" + std::to_string(geteuid()));
  const Environment network = {{"LD_PRELOAD", Preload() + ":" + Scenario("logs_are_on_nfs.so")},
                               {"TMPDIR", folder_.path()}};
  {
    Process process(Simulated({Scenario("never_finishes_cuda")}), Preloaded(network));
    ASSERT_TRUE(process.WaitForOutput("launched"));
    EXPECT_LT(std::filesystem::file_size(LogFiles().at(0)), 16384);
    EXPECT_THAT(Cli({"report", local}).out, HasSubstr("(running)"));
  }
  std::filesystem::remove_all(local);
  std::filesystem::remove_all(folder_ / "logs");
  const Result result = Run({Scenario("out_of_bounds_cuda")}, network);
  EXPECT_THAT(result.err, HasSubstr("gpuguard report " + LogFiles().at(0)));
  EXPECT_EQ(ProcessReport()["state"], "exited");
  EXPECT_TRUE(std::filesystem::is_empty(local));
}

}  // namespace
}  // namespace gpuguard::test

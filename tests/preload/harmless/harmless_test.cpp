// Each host must print and end as it does without the preload.

#include "tests/preload/harmless/harmless.h"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <set>

namespace gpuguard::test {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::SizeIs;

using StartAndEnd = Harmless;

TEST_F(StartAndEnd, WithoutCudaNothingIsFoundOrLeft) {
  const Result result = RunCommand({Host("probes_for_cuda")}, Preloaded());
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.out, RunCommand({Host("probes_for_cuda")}).out);
  EXPECT_THAT(result.out, StartsWith("cuInit absent\n"));
  EXPECT_EQ(result.err, "");
  EXPECT_THAT(LogFiles(), IsEmpty());
}

TEST_F(StartAndEnd, CallsFromConstructorsDestructorsAndAtexit) {
  const Result result = Compare({Host("outside_main")});
  EXPECT_THAT(Lines(result.out), SizeIs(8));
  EXPECT_THAT(Messages(result), ElementsAre(OomReport()));
  EXPECT_THAT(Events(), SizeIs(6 + 7));
  EXPECT_EQ(ProcessReport()["state"], "exited");
}

TEST_F(StartAndEnd, TheFirstCallComesAfterOurDestructor) {
  EXPECT_THAT(Messages(Compare({Host("outside_main"), "only-last"})), ElementsAre(OomReport()));
  EXPECT_EQ(ProcessReport()["state"], "exited");
}

TEST_F(StartAndEnd, ThreadsStillRunAtExit) {
  const Result result = Compare({Host("threads_at_exit")});
  EXPECT_EQ(result.out, "still calling\n");
  EXPECT_EQ(result.err, "");
  EXPECT_EQ(StateOf(LogFiles().at(0)), "exited");
}

TEST_F(StartAndEnd, AHostBuiltWithAsan) {
  // ASan refuses to start behind any preload unless it is told this.
  const Result result = Compare({Host("works_with_asan"), "and-fails"},
                                {{"ASAN_OPTIONS", "verify_asan_link_order=0"}});
  EXPECT_THAT(Messages(result), ElementsAre(OomReport(), Verdict()));
}

using DownloadedConda = Harmless;

TEST_F(DownloadedConda, ANewerLibstdcxxIsStillTheOneThatLoads) {
  const char* downloads = getenv("DOWNLOADS_DIR");
  const std::string conda =
      (downloads != nullptr ? downloads : SourcePath("build")) + "/vendors/hip6/lib/";
  const Result result = Compare({Host("needs_newer_libstdcxx"), conda + "libamdhip64.so.6"});
  EXPECT_THAT(Lines(result.out), ElementsAre(StartsWith(conda), "2"));
  EXPECT_THAT(Messages(result), ElementsAre(OomReport()));
}

using Results = Harmless;

TEST_F(Results, FreeingPointersThatWeNeverSaw) {
  const Result result = Compare({Host("frees_unseen_pointers")});
  EXPECT_THAT(result.out, HasSubstr("unseen 0\ntwice 1\n"));
  EXPECT_EQ(result.err, "");
  EXPECT_THAT(EventsOfKind("alloc"), SizeIs(1));
}

TEST_F(Results, OutParametersErrnoAndTheLastErrorSurvive) {
  for (const Environment& environment : {Environment(),
                                         {{"GPUGUARD_DIR", "/dev/null/logs"}},
                                         {{"GPUGUARD_SYNC", "1"}, {"GPUGUARD_TRACE", "stderr"}}}) {
    const Result result = Compare({Host("reads_results")}, environment);
    EXPECT_THAT(result.out, HasSubstr("malloc 2, errno " + std::to_string(EDOM)));
    EXPECT_THAT(Messages(result), Contains(Verdict()));
  }
}

TEST_F(Results, ACaptureGivesTheSameGraph) {
  for (const Environment& environment : {Environment(), {{"GPUGUARD_SYNC", "1"}}}) {
    const Result result = Compare({Host("captures_a_graph")}, environment);
    EXPECT_THAT(result.out, StartsWith("captured 0\n4 nodes\n"));
    EXPECT_EQ(result.err, "");
  }
}

using Fork = Harmless;

TEST_F(Fork, AThousandTimesAmongEightThreads) {
  const Result result = Compare({Host("forks_among_threads")}, {{"GPUGUARD_LOG_SIZE", "1M"}});
  EXPECT_EQ(result.out, "1000 healthy children\n");
  EXPECT_THAT(Messages(result), testing::AllOf(SizeIs(50), testing::Each(ForkReport())));
  EXPECT_THAT(LogFiles(), SizeIs(1 + 50));
}

TEST_F(Fork, AChildKeepsTheNamesOfKernelsWhileOthersAreRegistered) {
  Compare({Host("forks_amid_registration")}, {{"GPUGUARD_LOG_SIZE", "256K"}});
  ASSERT_THAT(LogFiles(), SizeIs(60));
  for (const std::string& log : LogFiles()) {
    EXPECT_THAT(Cli({"events", log}).out, HasSubstr("registered_first"));
  }
}

TEST_F(Fork, ChildrenWithoutCallsStaySilentAndLeaveNoFile) {
  EXPECT_THAT(Messages(Compare({Host("runs_commands")})), ElementsAre(OomReport()));
  EXPECT_THAT(LogFiles(), SizeIs(1));
}

TEST_F(Fork, AChildGetsItsOwnLog) {
  for (const char* way : {"fork", "clone"}) {
    SCOPED_TRACE(way);
    RemoveLogs();
    // Without its fork handler, the simulated driver carries on in a bare clone.
    EXPECT_THAT(Messages(Compare({Host("child_makes_calls"), way})),
                testing::AllOf(SizeIs(way == std::string("fork")), testing::Each(ForkReport())));
    const Names logs = Logs();
    ASSERT_THAT(logs, SizeIs(2));
    EXPECT_THAT(Apis(logs[0]), ElementsAre("cudaFree", "cudaFree"));
    EXPECT_EQ(StateOf(logs[0]), "vanished");
    EXPECT_THAT(Apis(logs[1]), ElementsAre("cudaDeviceSynchronize"));
    EXPECT_EQ(StateOf(logs[1]), "exited");
  }
}

TEST_F(Fork, TheHostsHandlersMayMakeCalls) {
  EXPECT_EQ(Compare({Host("calls_in_fork_handlers")}).err, "");
  const Names logs = Logs();
  ASSERT_THAT(logs, SizeIs(2));
  EXPECT_THAT(Apis(logs[0]), ElementsAre("cudaFree", "cudaFree"));
  EXPECT_THAT(Apis(logs[1]), ElementsAre("cudaDeviceSynchronize", "cudaDeviceSynchronize"));
}

TEST_F(Fork, AKilledParentHasVanishedThoughItsChildLives) {
  for (const char* way : {"fork", "clone"}) {
    RemoveLogs();
    Compare({Host("dies_before_its_child"), way}, {{"LIFELINE", folder_.path()}}, 128 + SIGKILL);
    EXPECT_EQ(ProcessReport()["state"], "vanished") << way;
  }
}

using Threads = Harmless;

TEST_F(Threads, ATinyStackTakesTheFirstCallAndBothReports) {
  const Result result = Compare({Host("tiny_stack")});
  EXPECT_EQ(result.out, kWorkedAndFailed);
  EXPECT_THAT(Messages(result), ElementsAre(OomReport(), Verdict()));
  Compare({Host("tiny_stack")}, {{"GPUGUARD_SYNC", "*a*"}, {"GPUGUARD_TRACE", "stderr"}});
}

TEST_F(Threads, CancelAndExitRunTheHostsDestructors) {
  const Result result = Compare({Host("ends_threads")}, {{"GPUGUARD_TRACE", folder_ / "trace"}});
  EXPECT_EQ(result.out, "survived 0\ncancelled 0\nexited 0\nsurvived 0\ncancelled 0\n");
  EXPECT_EQ(result.err, "");
}

using Signals = Harmless;

TEST_F(Signals, TheHostHandlesSegvItself) {
  const Result result =
      Compare(InShell("ulimit -c 0; exec \"$@\"", {Host("handles_segv")}), {}, 128 + SIGSEGV);
  EXPECT_THAT(result.out, EndsWith("2 faults\n"));
  EXPECT_THAT(Messages(result), ElementsAre(OomReport(), Verdict()));
}

// With the trace on, even a reading of the last error is recorded.
TEST_F(Signals, AHandlerMayMakeCalls) {
  for (const std::string trace : {"", "/dev/null"}) {
    const Result result = Compare({Host("calls_in_signal_handler")}, {{"GPUGUARD_TRACE", trace}});
    EXPECT_EQ(result.out, "0 0\n");
    EXPECT_EQ(result.err, "");
  }
}

// The child finishes recording that call into scratch memory.
TEST_F(Signals, AHandlerMayForkWhileWeRecord) {
  for (const std::string trace : {"", "/dev/null"}) {
    const Result result = Compare({Host("forks_in_signal_handler")},
                                  {{"GPUGUARD_LOG_SIZE", "256K"}, {"GPUGUARD_TRACE", trace}});
    EXPECT_EQ(result.out, "child 0\n");
    EXPECT_THAT(Messages(result), IsEmpty());
  }
  EXPECT_EQ(Events().back()["sequence"], 500 + 1);
}

class Storage : public Harmless {
 protected:
  static Environment Faking(const std::string& condition, Environment environment = {}) {
    environment.insert({{"LD_PRELOAD", Host("bad_storage.so")}, {"BAD_STORAGE", condition}});
    return environment;
  }

  void ExpectOneWarning(const Result& result, const std::string& reason) const {
    const auto warning = testing::AllOf(HasSubstr("cannot keep a log"), HasSubstr(reason));
    EXPECT_THAT(Messages(result), ElementsAre(warning, OomReport(), Verdict()));
    EXPECT_THAT(LogFiles(), IsEmpty());
  }

  const Command works_ = {Host("works")};
  const Command fails_ = {Host("works"), "and-fails"};
};

TEST_F(Storage, AFullDisk) {
  ExpectOneWarning(Compare(fails_, Faking("full")), "No space left");
  ExpectOneWarning(Compare(fails_, Faking("full no-fallocate")), "No space left");
}

TEST_F(Storage, AFileSizeLimit) {
  const Command limited = InShell("ulimit -f 64; exec \"$@\"", fails_);
  ExpectOneWarning(Compare(limited), "File too large");
  ExpectOneWarning(Compare(limited, Faking("no-fallocate")), "File too large");
}

TEST_F(Storage, NothingWritable) {
  ExpectOneWarning(Compare(fails_, Faking("read-only")), "Read-only file system");
}

TEST_F(Storage, NoSharedMapping) {
  ExpectOneWarning(Compare(fails_, Faking("no-mapping")), "No such device");
}

TEST_F(Storage, WithoutFallocateTheSpaceIsStillReserved) {
  EXPECT_EQ(Compare(works_, Faking("no-fallocate")).err, "");
  EXPECT_EQ(fs::file_size(LogFiles().at(0)), 16 << 20);
  EXPECT_THAT(Events(), SizeIs(6));
}

TEST_F(Storage, TwoUsersInTurn) {
  for (const char* variable : {"TMPDIR", "GPUGUARD_DIR"}) {
    const std::string shared = folder_ / variable;
    fs::create_directory(shared);
    chmod(shared.c_str(), 01777);
    Environment environment = {{"GPUGUARD_DIR", ""}};
    environment[variable] = shared;
    EXPECT_EQ(Compare(works_, environment).err, "");
    EXPECT_EQ(Compare(works_, Faking("second-user", environment)).err, "");
    for (const std::string& user : Names{std::to_string(geteuid()), "54321"}) {
      EXPECT_THAT(Apis(fs::path(shared) / ("gpuguard-" + user)), SizeIs(6)) << variable;
    }
  }
}

TEST_F(Storage, TheHostClosesEveryDescriptorAndReusesTheNumbers) {
  const Result result = Compare({Host("reuses_descriptors")}, {{"GPUGUARD_TRACE", folder_ / "t"}});
  EXPECT_THAT(result.out, EndsWith("61 untouched, 4 bytes\n"));
  EXPECT_THAT(Messages(result), ElementsAre(OomReport(), OomReport(), Verdict()));
  EXPECT_EQ(Findings().back()["kind"], "fault");
}

using OwnFailure = Harmless;

TEST_F(OwnFailure, ARefusedAllocationCostsOneWarning) {
  const Result result = Compare({Host("starves_the_preload")}, {{"GPUGUARD_LOG_SIZE", "1M"}});
  // One letter for each message; the host says "refused" as each starved child ends.
  std::string story;
  for (const std::string& message : Messages(result)) {
    story += message == "refused"                             ? '.'
             : message.starts_with("gpuguard: switching off") ? 'W'
             : testing::Value(message, OomReport())           ? 'o'
             : testing::Value(message, Verdict())             ? 'v'
                                                              : '?';
  }
  EXPECT_THAT(story, testing::MatchesRegex("(W\\.)+(oW\\.)+(ovW?\\.)*ov")) << result.err;
}

class Footprint : public Harmless {
 protected:
  // The driver calls that are made only under the preload.
  std::set<std::string> AddedCalls(const Command& command, Environment environment = {}) {
    const TempDir traces;
    const Command flags = {"--fault", "faulty"};
    RunCommand(Simulated(command, flags), {{"SIMGPU_TRACE", traces / "plain"}});
    environment["SIMGPU_TRACE"] = traces / "guarded";
    Run(command, environment, flags);

    Names plain = Lines(ReadFile(traces / "plain"));
    // Asking for a kernel's parameters makes the runtime load it a moment earlier.
    std::erase(plain, "cuCtxGetCurrent");
    EXPECT_THAT(plain, Not(IsEmpty()));
    std::set<std::string> added;
    auto next = plain.begin();
    for (const std::string& call : Lines(ReadFile(traces / "guarded"))) {
      if (next != plain.end() && call == *next) {
        ++next;
      } else {
        added.insert(call);
      }
    }
    EXPECT_TRUE(next == plain.end()) << "the host's own " << *next << " was not made";
    return added;
  }

  static auto OnlyQueries() {
    return testing::IsSubsetOf(
        Names{"cuCtxGetCurrent", "cuCtxGetDevice", "cuDeviceGetUuid", "cuFuncGetName",
              "cuKernelGetName", "cuFuncGetParamInfo", "cuKernelGetParamInfo",
              "cuStreamGetCaptureInfo_v3", "cuGraphGetNodes", "cuGraphGetEdges_v2",
              "cuGraphNodeGetType", "cuGraphKernelNodeGetParams_v2", "cuMemGetInfo_v2",
              "cuDriverGetVersion", "cuDeviceGetAttribute", "cuPointerGetAttributes",
              "cuKernelGetFunction", "cuFuncGetAttribute", "cuCtxGetLimit"});
  }
};

TEST_F(Footprint, ByDefaultOnlyReadOnlyQueriesAreAdded) {
  EXPECT_THAT(AddedCalls({Host("works"), "and-fails"}), OnlyQueries());
  EXPECT_THAT(AddedCalls({Host("captures_a_graph")}), OnlyQueries());
  EXPECT_THAT(AddedCalls({Host("never_initialises")}), OnlyQueries());
}

TEST_F(Footprint, SyncModeDoesAddCalls) {
  const auto added = AddedCalls({Host("works")}, {{"GPUGUARD_SYNC", "1"}});
  EXPECT_THAT(added, Not(OnlyQueries()));
  EXPECT_THAT(added, Contains("cuStreamQuery"));
}

TEST_F(Footprint, NoThreadSignalHandlerOrDescriptorIsLeft) {
  EXPECT_THAT(Messages(Compare({Host("shows_its_state")})), ElementsAre(OomReport(), Verdict()));
}

}  // namespace
}  // namespace gpuguard::test

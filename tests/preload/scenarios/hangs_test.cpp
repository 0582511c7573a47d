// Hangs, as the watchdog and the command see them. Where a test sleeps, it is to give a wrong
// verdict time to appear; nothing that must happen has a time to happen in.

#include <csignal>
#include <filesystem>
#include <thread>

#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

using namespace std::chrono_literals;
using testing::UnorderedElementsAre;

constexpr char kVerdict[] = "gpuguard: hang: ";

std::string Site(const std::string& label) { return SiteOf("never_finishes.cu", label); }

class Hangs : public Guarded {
 protected:
  Command Program(const std::string& mode, const std::string& build = "cuda") {
    std::filesystem::remove_all(folder_ / "logs");
    return Simulated({Scenario("never_finishes_" + build), mode});
  }

  // Once that many threads are in it. A slow start may be a hang of its own, so one must be in
  // `api`.
  Json AwaitHang(const std::string& api, size_t threads = 1) {
    Json hang;
    EXPECT_TRUE(Eventually(60s, [&] {
      const Json findings = Findings();
      hang = findings.empty() ? Json() : findings[0];
      return !hang.is_null() && hang.at("threads").size() == threads &&
             std::ranges::any_of(hang["threads"], [&](const Json& t) { return t["api"] == api; });
    })) << Cli({"report"}).out;
    return hang;
  }

  void AwaitOpenCall(const Process& process) {
    ASSERT_TRUE(process.WaitForOutput("launched"));
    ASSERT_TRUE(Eventually(60s, [&] { return Events().back()["status"].is_null(); }));
  }

  static Names WaitsOf(const Json& hang) {
    Names waits;
    for (const Json& thread : hang.at("threads")) {
      const std::string site = thread.at("site").at("summary");
      waits.push_back(thread.at("api").get<std::string>() + " " + site.substr(0, site.find(' ')));
    }
    return waits;
  }

  static Result Release(Process& process) {
    kill(process.pid(), SIGUSR1);
    return process.Wait();
  }
};

TEST_F(Hangs, AWavefrontThatMissesABarrierIsNamedOnEveryRuntime) {
  for (const std::string& build : Builds()) {
    SCOPED_TRACE(build);
    Process process(Program("barrier", build), Preloaded({{"GPUGUARD_HANG", "200ms"}}));
    const std::string api = ApiPrefix(build) + "StreamSynchronize";
    ASSERT_TRUE(process.WaitForError("called at    " + Site("barrier")));
    const Json hang = AwaitHang(api);
    EXPECT_THAT(WaitsOf(hang), ElementsAre(api + " " + Site("barrier")));
    EXPECT_THAT(SuspectsOf(hang), ElementsAre("reduce", "compute"));
    EXPECT_EQ(hang["certain"], false);
    EXPECT_GE(hang["threads"][0]["waited_ns"], 200'000'000);

    kill(process.pid(), SIGKILL);
    const std::string err = process.Wait().err;
    EXPECT_THAT(err, HasSubstr(kVerdict + api + " has not returned for "));
    EXPECT_EQ(Occurrences(err, "called at    " + Site("barrier")), 1);
    EXPECT_THAT(err, HasSubstr("launched at  " + Site("reduce")));
    EXPECT_THAT(err, HasSubstr("rerun with GPUGUARD_MARKERS=1"));
    EXPECT_THAT(WaitsOf(OnlyFinding("hang")), ElementsAre(api + " " + Site("barrier")));
  }
}

// The simulated GPU has 8 SMs, of 2,048 threads each.
TEST_F(Hangs, AGridThatCannotBeResidentAtOnceIsPointedOut) {
  for (const std::string blocks : {"32", "33"}) {
    Command command = Program("grid");
    command.push_back(blocks);
    const Process process(command, Preloaded({{"GPUGUARD_HANG", "100ms"}}));
    ASSERT_TRUE(process.WaitForError("cudaDeviceSynchronize has not returned"));
    AwaitHang("cudaDeviceSynchronize");
    EXPECT_EQ(Occurrences(Cli({"report"}).out, " blocks, and no more than 32 can be resident"),
              blocks == "33" ? 1 : 0);
  }
}

TEST_F(Hangs, MarkersLeaveOnlyTheKernelThatIsRunning) {
  Process process(Program("barrier"),
                  Preloaded({{"GPUGUARD_HANG", "100ms"}, {"GPUGUARD_MARKERS", "1"}}));
  ASSERT_TRUE(process.WaitForError("called at    " + Site("barrier")));
  EXPECT_TRUE(Eventually(60s, [&] { return SuspectsOf(OnlyFinding("hang")) == Names{"reduce"}; }));
}

TEST_F(Hangs, AFullQueueIsAHangWhetherALaunchOrItsMarkerMeetsIt) {
  for (const std::string& build : HipBuilds()) {
    Process process(Program("flood", build),
                    Preloaded({{"GPUGUARD_HANG", "100ms"}, {"GPUGUARD_MARKERS", "1"}}));
    EXPECT_TRUE(process.WaitForError("called at    " + Site("flood"))) << build;
  }
}

TEST_F(Hangs, AFirstLaunchBehindASpinningKernelIsReadFromOutside) {
  Process process(Program("first-launch"), Preloaded({{"SIMGPU_LOADING_WAITS", "1"}}));
  ASSERT_TRUE(process.WaitForOutput("launched"));
  const Json hang = AwaitHang("cudaMemcpy", 2);
  EXPECT_THAT(WaitsOf(hang), UnorderedElementsAre("cudaMemcpy " + Site("copy"),
                                                  EndsWith("LaunchKernel " + Site("release"))));
  EXPECT_THAT(SuspectsOf(hang), ElementsAre("spin", "release"));
  EXPECT_EQ(hang["watchdog"], false);

  const Result report = Cli({"report"});
  EXPECT_EQ(report.status, 1);
  EXPECT_THAT(report.out, HasSubstr("gpuguard: possible hang: "));
  EXPECT_THAT(report.out, HasSubstr("launched at  " + Site("spinner")));
  EXPECT_THAT(report.out, HasSubstr("rerun with CUDA_MODULE_LOADING=EAGER"));

  kill(process.pid(), SIGSTOP);
  EXPECT_TRUE(Eventually(60s, [&] { return Findings().empty(); }));
  EXPECT_THAT(ProcessReport()["notices"], ElementsAre(HasSubstr("suspended")));
  kill(process.pid(), SIGCONT);
  EXPECT_EQ(Release(process).err, "");
  EXPECT_THAT(Findings(), IsEmpty());
}

TEST_F(Hangs, EagerLoadingEndsThatHang) {
  const Result result = Run({Scenario("never_finishes_cuda"), "first-launch"},
                            {{"SIMGPU_LOADING_WAITS", "1"}, {"CUDA_MODULE_LOADING", "EAGER"}});
  EXPECT_EQ(result.out, "launched\nfinished\n");
}

TEST_F(Hangs, FetchingAKernelCanBeTheWait) {
  Process process(Program("handle"),
                  Preloaded({{"SIMGPU_LOADING_WAITS", "1"}, {"GPUGUARD_HANG", "100ms"}}));
  ASSERT_TRUE(process.WaitForError("called at    " + Site("handle")));
  EXPECT_THAT(SuspectsOf(OnlyFinding("hang")), ElementsAre("spin"));
  EXPECT_THAT(Release(process).err, HasSubstr("rerun with CUDA_MODULE_LOADING=EAGER"));
  EXPECT_THAT(Findings(), IsEmpty());
}

TEST_F(Hangs, APollingLoopIsOneWaitAndSparesTheRing) {
  for (const std::string& build : Builds()) {
    SCOPED_TRACE(build);
    Process process(Program("poll", build),
                    Preloaded({{"GPUGUARD_HANG", "200ms"}, {"GPUGUARD_LOG_SIZE", "256K"}}));
    const std::string api = ApiPrefix(build) + "EventQuery";
    ASSERT_TRUE(process.WaitForError(kVerdict + api + " has shown no progress for "));
    Json hang;
    ASSERT_TRUE(Eventually(60s, [&] {
      hang = AwaitHang(api);
      return hang.at("threads").at(0).value("polls", 0) > 1000;
    }));
    EXPECT_THAT(WaitsOf(hang), ElementsAre(api + " " + Site("poll")));
    EXPECT_THAT(SuspectsOf(hang), ElementsAre("spin"));
    EXPECT_LT(ProcessReport()["calls"], 100);

    EXPECT_EQ(Release(process).status, 0);
    EXPECT_EQ(EventsOfKind("query").back()["status"], 0);
    EXPECT_THAT(Findings(), IsEmpty());
  }
}

TEST_F(Hangs, AWaitThatEndsAfterAllIsWithdrawn) {
  Process process(Program(""), Preloaded({{"GPUGUARD_HANG", "50ms"}}));
  ASSERT_TRUE(process.WaitForError("called at    " + Site("wait")));
  std::this_thread::sleep_for(200ms);
  const Result result = Release(process);
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(Occurrences(result.err, "called at    " + Site("wait")), 1);
  EXPECT_THAT(result.err, EndsWith("is no longer on record as a hang\n"));
  EXPECT_EQ(Cli({"report"}).status, 0);
  EXPECT_THAT(ProcessReport()["notices"], ElementsAre(HasSubstr("ended after all")));
}

TEST_F(Hangs, IdleBusyAndSuspendedProgramsAreLeftAlone) {
  const Environment strict = Preloaded({{"GPUGUARD_HANG", "3s"}, {"GPUGUARD_EXIT_ON", "hang"}});
  const Command idle_command = Program("idle");
  const Command busy_command = Program("work");
  Process suspended(Program(""), strict);
  AwaitOpenCall(suspended);
  kill(suspended.pid(), SIGSTOP);
  Process idle(idle_command, strict);
  Process busy(busy_command, strict);
  ASSERT_TRUE(idle.WaitForOutput("launched"));
  ASSERT_TRUE(busy.WaitForOutput("launched"));
  std::this_thread::sleep_for(3300ms);
  EXPECT_EQ(Cli({"report", folder_ / "logs"}).status, 0);
  kill(suspended.pid(), SIGCONT);
  std::this_thread::sleep_for(300ms);
  for (Process* process : {&suspended, &idle, &busy}) {
    const Result result = Release(*process);
    EXPECT_EQ(result.status, 0);
    EXPECT_EQ(result.err, "");
  }
}

TEST_F(Hangs, TheThreadExistsOnlyOnRequestAndKeepsNoProcessAlive) {
  for (const char* limit : {"0", "1h"}) {
    Process process(Program("idle"), Preloaded({{"GPUGUARD_HANG", limit}}));
    ASSERT_TRUE(process.WaitForOutput("launched"));
    std::string names;
    const std::string tasks = "/proc/" + std::to_string(process.pid()) + "/task";
    for (const auto& task : std::filesystem::directory_iterator(tasks)) {
      names += ReadFile(task.path() / "comm");
    }
    EXPECT_EQ(Occurrences(names, "gpuguard"), limit[0] == '0' ? 0 : 1);
  }
  EXPECT_EQ(Run({Scenario("never_finishes_cuda"), "thread-exit"}, {{"GPUGUARD_HANG", "1h"}}).status,
            0);
}

TEST_F(Hangs, ExitOnEndsTheProcessAfterTheVerdict) {
  const Environment both = {{"GPUGUARD_HANG", "1s"}, {"GPUGUARD_EXIT_ON", "fault, hang"}};
  const Result hung = Run({Scenario("never_finishes_cuda")}, both);
  EXPECT_EQ(hung.status, 87);
  EXPECT_THAT(hung.err, StartsWith(kVerdict));
  EXPECT_THAT(hung.err, EndsWith("status 87, as GPUGUARD_EXIT_ON=hang asks\n"));
  EXPECT_THAT(SuspectsOf(OnlyFinding("hang")), ElementsAre("spin"));

  for (const std::string& build : Builds()) {
    const Result faulted = Run({Scenario("never_finishes_" + build)},
                               {{"GPUGUARD_EXIT_ON", "fault"}}, {"--fault", "spin"});
    EXPECT_EQ(faulted.status, 86) << build;
    EXPECT_THAT(faulted.out, Not(HasSubstr("failed with")));
    EXPECT_THAT(faulted.err, HasSubstr("launched at  " + Site("spin")));
    EXPECT_THAT(SuspectsOf(OnlyFinding("fault")), ElementsAre("spin"));
  }
}

TEST_F(Hangs, ExitOnHangNeedsALimitAndIgnoresFaults) {
  const Result result =
      Run({Scenario("never_finishes_cuda")}, {{"GPUGUARD_EXIT_ON", "hang"}}, {"--fault", "spin"});
  EXPECT_EQ(result.status, 99);
  EXPECT_THAT(result.err, StartsWith("gpuguard: GPUGUARD_EXIT_ON=hang does nothing without"));
}

}  // namespace
}  // namespace gpuguard::test

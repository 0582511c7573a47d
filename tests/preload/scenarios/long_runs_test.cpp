// A process that has run for long gives as good a verdict as a fresh one.
#include "log/reader.h"
#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

using testing::UnorderedElementsAre;

class LongRuns : public Guarded {
 protected:
  Result Play(const std::string& scene, int count, const Environment& environment = {}) {
    return Run({Scenario("long_runs_cuda"), scene, std::to_string(count)}, environment);
  }
};

TEST_F(LongRuns, ACallbackThatHasRunProvesItsStreamsWork) {
  for (const std::string scene : {"host-functions", "callbacks"}) {
    // That is many times the streams that this log has room for.
    const Result result = Play(scene, 1000, {{"GPUGUARD_LOG_SIZE", "256K"}});
    EXPECT_THAT(result.err, HasSubstr("Faulting kernel (certain")) << scene;
    EXPECT_THAT(result.err, HasSubstr(SiteOf("long_runs.cu", "after-requests"))) << scene;
  }
}

TEST_F(LongRuns, ACapturedCallbackIsLeftAlone) {
  EXPECT_EQ(Play("captured-callback", 0).out, "ran 3 times\nstatus 0\n");
}

TEST_F(LongRuns, AGraphOf100000NodesNamesItsKernels) {
  Play("large-graph", 100'000);
  const Json fault = OnlyFinding("fault");
  EXPECT_THAT(SuspectsOf(fault), ElementsAre("culprit", "work"));
  EXPECT_THAT(fault.dump(), HasSubstr("\"null\""));
}

TEST_F(LongRuns, SoDoesItsLogAfterAKill) {
  Play("killed-in-large-graph", 100'000);
  EXPECT_THAT(SuspectsOf(Findings().at(0)), UnorderedElementsAre("culprit", "work"));
}

TEST_F(LongRuns, PastThatLimitTheReportNamesTheSetting) {
  Play("killed-in-large-graph", 10'000, {{"GPUGUARD_LOG_SIZE", "256K"}});
  EXPECT_THAT(Cli({"report"}).out, HasSubstr("raise GPUGUARD_LOG_SIZE"));
}

TEST_F(LongRuns, GraphsInTurnAreStoredOnceAndKeepTheirArguments) {
  const Result result = Play("graphs-in-turn", 600, {{"GPUGUARD_LOG_SIZE", "256K"}});
  EXPECT_THAT(result.err, HasSubstr("since the capture, freed"));
  // Storing one for each replay would go round the ring 150 times.
  const log::Section details = log::ReadFile(LogFiles().at(0)).header.sections[log::kDetails];
  EXPECT_LT(details.used, 5 * details.capacity);
}

}  // namespace
}  // namespace gpuguard::test

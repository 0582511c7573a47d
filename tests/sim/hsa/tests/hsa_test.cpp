#include <csignal>

#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

class SimulatedHsa : public Guarded, public testing::WithParamInterface<std::string> {
 protected:
  static Result Simulate(Command cases, Command options = {}) {
    cases.insert(cases.begin(), BuildPath("tests/sim/hsa/tests/client"));
    for (const std::string& flag : FlagsFor(GetParam())) options.push_back(flag);
    return RunUnguarded(cases, options);
  }
};

INSTANTIATE_TEST_SUITE_P(Beneath, SimulatedHsa, testing::ValuesIn(HipBuilds()),
                         [](const auto& info) { return info.param; });

void ExpectSilentSuccess(const Result& result) {
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.out + result.err, "");
}

void ExpectAbort(const Result& result, const std::string& message) {
  EXPECT_EQ(result.status, 128 + SIGABRT);
  EXPECT_THAT(result.err, HasSubstr(message));
}

TEST_P(SimulatedHsa, HasTheChosenRuntimeAboveIt) {
  EXPECT_EQ(Simulate({"version"}).out, GetParam() == "hip6" ? "6.3\n" : "5.2\n");
}

// Cases share a process, since HIP compiles its own kernels each time that it starts.
TEST_P(SimulatedHsa, AllocatesUntilMemoryRunsOut) {
  ExpectSilentSuccess(Simulate({"exhaustion", "kinds-of-memory"}, {"--memory", "256M"}));
}

TEST_P(SimulatedHsa, MovesTheRightBytesWhateverIsSetToFault) {
  ExpectSilentSuccess(Simulate({"copies", "sets", "rectangles"}, {"--fault", "*"}));
}

TEST_P(SimulatedHsa, CopiesFromAnyPageOfTheHeap) { ExpectSilentSuccess(Simulate({"heap-pages"})); }

TEST_P(SimulatedHsa, RunsTwinsByEveryRoute) {
  ExpectSilentSuccess(Simulate({"kernels", "graphs", "modules", "many-launches"}));
}

TEST_P(SimulatedHsa, KeepsStreamsAsynchronousAndInOrder) {
  ExpectSilentSuccess(Simulate({"streams-and-events", "stream-values", "marks-in-shared-memory"}));
}

TEST_P(SimulatedHsa, TakesMarkersOnEveryDevice) {
  ExpectSilentSuccess(Run({BuildPath("tests/sim/hsa/tests/client"), "marks-in-shared-memory"},
                          {{"GPUGUARD_MARKERS", "1"}}, FlagsFor(GetParam())));
}

TEST_P(SimulatedHsa, ReachesAnotherDeviceOnlyWithPeerAccess) {
  ExpectAbort(Simulate({"touch-other-device"}), "Memory access fault by GPU node-2");
  ExpectSilentSuccess(Simulate({"enable-peer-access", "touch-other-device"}));
}

TEST_P(SimulatedHsa, AbortsOnABadAccess) {
  ExpectAbort(Simulate({"overrun"}), "Memory access fault by GPU node-1");
}

TEST_P(SimulatedHsa, AbortsOnARequestedFault) {
  ExpectAbort(Simulate({"kernels"}, {"--fault", "*Draw<float>*"}), "Memory access fault");
}

TEST_P(SimulatedHsa, HandsATrapToTheRuntime) {
  const Result result = Simulate({"trap"});
  EXPECT_EQ(result.status, 128 + SIGABRT);
  EXPECT_THAT(result.out + result.err, HasSubstr("HSA_STATUS_ERROR_EXCEPTION"));
}

TEST_P(SimulatedHsa, FailsAloudOnWhatItLacks) {
  ExpectAbort(Simulate({"unimplemented"}), "hsa_amd_ipc_memory_create is not implemented");
}

}  // namespace
}  // namespace gpuguard::test

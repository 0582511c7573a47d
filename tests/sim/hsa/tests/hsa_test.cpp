#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "tests/support/process.h"

namespace gpuguard::test {
namespace {

using testing::HasSubstr;

Result Simulate(const Command& cases, const Command& options = {}) {
  Command command = {SourcePath("scripts/simulate")};
  command.insert(command.end(), options.begin(), options.end());
  command.insert(command.end(), {"--", BuildPath("tests/sim/hsa/tests/client")});
  command.insert(command.end(), cases.begin(), cases.end());
  return RunCommand(command, {}, std::chrono::seconds(60));
}

void ExpectSilentSuccess(const Result& result) {
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.out + result.err, "");
}

void ExpectAbort(const Result& result, const std::string& message) {
  EXPECT_EQ(result.status, 128 + SIGABRT);
  EXPECT_THAT(result.err, HasSubstr(message));
}

// Cases share a process, since HIP compiles its own kernels each time that it starts.
TEST(SimulatedHsa, AllocatesUntilMemoryRunsOut) {
  ExpectSilentSuccess(Simulate({"exhaustion", "kinds-of-memory"}, {"--memory", "256M"}));
}

TEST(SimulatedHsa, MovesTheRightBytesWhateverIsSetToFault) {
  ExpectSilentSuccess(Simulate({"copies", "sets", "rectangles"}, {"--fault", "*"}));
}

TEST(SimulatedHsa, RunsTwinsByEveryRoute) {
  ExpectSilentSuccess(Simulate({"kernels", "graphs", "modules", "many-launches"}));
}

TEST(SimulatedHsa, KeepsStreamsAsynchronousAndInOrder) {
  ExpectSilentSuccess(Simulate({"streams-and-events", "stream-values"}));
}

TEST(SimulatedHsa, ReachesAnotherDeviceOnlyWithPeerAccess) {
  ExpectAbort(Simulate({"touch-other-device"}), "Memory access fault by GPU node-2");
  ExpectSilentSuccess(Simulate({"enable-peer-access", "touch-other-device"}));
}

TEST(SimulatedHsa, AbortsOnABadAccess) {
  ExpectAbort(Simulate({"overrun"}), "Memory access fault by GPU node-1");
}

TEST(SimulatedHsa, AbortsOnARequestedFault) {
  ExpectAbort(Simulate({"kernels"}, {"--fault", "*Draw<float>*"}), "Memory access fault");
}

TEST(SimulatedHsa, HandsATrapToTheRuntime) {
  const Result result = Simulate({"trap"});
  EXPECT_EQ(result.status, 128 + SIGABRT);
  EXPECT_THAT(result.out + result.err, HasSubstr("HSA_STATUS_ERROR_EXCEPTION"));
}

TEST(SimulatedHsa, FailsAloudOnWhatItLacks) {
  ExpectAbort(Simulate({"unimplemented"}), "hsa_amd_ipc_memory_create is not implemented");
}

}  // namespace
}  // namespace gpuguard::test

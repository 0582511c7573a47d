#include "analysis/diagnose/diagnose.h"

#include <gmock/gmock.h>

#include "analysis/diagnose/summary.h"
#include "analysis/render/text.h"
#include "base/text.h"
#include "preload/verdict/evidence.h"
#include "tests/unit/memory_log.h"

namespace gpuguard::test {
namespace {

using diagnose::Proof;
using testing::ElementsAre;
using testing::HasSubstr;

struct Diagnosis : testing::Test, MemoryLog {
  Diagnosis() : MemoryLog(2 * kMinLogSize) {}

  diagnose::FaultFinding Fault(int status = 700, bool blind = false) {
    log::Fault& fault = writer.header().fault;
    fault.reporter = {.site = {}, .status = status, .device = 0, .op = Op::kDeviceSync};
    fault.blind |= blind ? log::kBypassedHooks : 0U;
    preload::StoreEvidence(writer, Read());
    return diagnose::DiagnoseFault(Read()).value_or(diagnose::FaultFinding());
  }

  std::vector<std::string> Suspects(const diagnose::FaultFinding& fault) {
    std::vector<std::string> names(fault.suspects.size());
    std::ranges::transform(fault.suspects, names.begin(), [log = Read()](const auto& suspect) {
      return log.heap.Text(suspect.calls.shown.kernel);
    });
    return names;
  }

  StreamState& stream = NewStream();
};

TEST_F(Diagnosis, OneUnfinishedKernelIsCertainHoweverLongTheRunWas) {
  for (int i = 0; i < 5000; ++i) Submit(stream, "healthy");
  Sync(stream);
  Submit(stream, "culprit");
  Poll(5000);
  const auto fault = Fault();
  EXPECT_THAT(Suspects(fault), ElementsAre("culprit"));
  EXPECT_EQ(fault.proof, Proof::kElimination);
}

TEST_F(Diagnosis, NotIfUnfinishedWorkHasFallenOutOfTheLog) {
  for (int i = 0; i < 5000; ++i) Submit(stream, "same");
  const auto fault = Fault();
  EXPECT_EQ(fault.proof, Proof::kNone);
  EXPECT_THAT(fault.caveats, ElementsAre(HasSubstr(Cat(5000 - fault.suspects.at(0).calls.count,
                                                       " more unfinished calls"))));
}

TEST_F(Diagnosis, AKillAmidTheRecordingOfACallIsNotBlamedOnTheLogsSize) {
  Submit(stream, "kernel");
  stream.BeginWork();
  EXPECT_THAT(diagnose::DiagnoseInFlight(Read()).caveats,
              ElementsAre("1 more call was still being recorded."));
}

TEST_F(Diagnosis, NotIfACopyIsUnfinishedToo) {
  Submit(stream, "copy", Op::kCopy);
  Submit(stream, "kernel");
  const auto fault = Fault();
  EXPECT_THAT(Suspects(fault), ElementsAre("kernel", "copy"));
  EXPECT_EQ(fault.proof, Proof::kNone);
}

TEST_F(Diagnosis, NotIfLaunchesMayHaveBypassedUs) {
  Submit(stream, "kernel");
  EXPECT_EQ(Fault(700, true).proof, Proof::kNone);
}

TEST_F(Diagnosis, NotIfTheErrorCanComeFromOutside) {
  Submit(stream, "kernel");
  EXPECT_EQ(Fault(810).proof, Proof::kNone);
}

TEST_F(Diagnosis, AnotherGpusKernelRanksLastButStaysASuspect) {
  Submit(NewStream(log::StreamType::kNonBlocking, 1), "peer");
  Submit(stream, "local");
  EXPECT_THAT(Suspects(Fault()), ElementsAre("local", "peer"));
}

TEST_F(Diagnosis, NotIfTheOnlySuspectIsOnAnotherGpu) {
  Submit(NewStream(log::StreamType::kNonBlocking, 1), "peer");
  EXPECT_EQ(Fault().proof, Proof::kNone);
}

TEST_F(Diagnosis, AHardwareErrorBlamesNoKernel) {
  Submit(stream, "kernel");
  const auto fault = Fault(214);
  EXPECT_TRUE(fault.hardware);
  EXPECT_THAT(fault.suspects, testing::IsEmpty());
}

TEST_F(Diagnosis, ABlockingLaunchThatReturnedTheErrorComesFirst) {
  Submit(stream, "earlier");
  log::Event failed = Submit(stream, "failed");
  failed.status = 700;
  Update(failed);
  EXPECT_THAT(Suspects(Fault()), ElementsAre("failed", "earlier"));
}

TEST_F(Diagnosis, AFindingNamesAKernelOnlyIfAHintSinglesItOut) {
  const auto named = [this] {
    diagnose::FaultFinding fault = Fault();
    fault.reporter.kernel = writer.heap().AddText("returned the error");
    return Read().heap.Text(diagnose::Summarise(fault).subject.kernel);
  };
  const auto submit_new = [this](std::string_view kernel) {
    log::Event launch = Submit(stream, kernel);
    launch.flags |= log::kFirstLaunch;
    Update(launch);
  };
  Submit(stream, "only");
  EXPECT_EQ(named(), "only");
  for (int i = 0; i < 10; ++i) Submit(stream, Cat("kernel", i));
  EXPECT_EQ(named(), "");
  submit_new("new");
  EXPECT_EQ(named(), "new");
  submit_new("as new");
  EXPECT_EQ(named(), "");
}

TEST_F(Diagnosis, ALaunchThatWasRefusedNeverRan) {
  log::Event refused = Submit(stream, "refused");
  refused.flags |= log::kNoSuspect;
  Update(refused);
  Submit(stream, "culprit");
  const auto fault = Fault();
  EXPECT_THAT(Suspects(fault), ElementsAre("culprit"));
  EXPECT_EQ(fault.proof, Proof::kElimination);
}

TEST_F(Diagnosis, LaterCallsCannotEraseTheEvidence) {
  Submit(stream, "culprit");
  Fault();
  for (int i = 0; i < 5000; ++i) Submit(stream, "echo");
  EXPECT_THAT(Suspects(std::get<diagnose::FaultFinding>(diagnose::Diagnose(Read()).at(0))),
              ElementsAre("culprit"));
}

TEST_F(Diagnosis, AVerdictFitsAScreenAndCountsWhatItLeavesOut) {
  for (int i = 0; i < 55; ++i) Submit(stream, Cat("kernel", i, std::string(90, '_'), "long"));
  Submit(stream, "newest");
  const auto fault = Fault();
  const log::Snapshot log = Read();
  symbols::Symbolizer symbolizer;
  render::SiteNamer namer(symbolizer, log.heap, 0);
  const std::string verdict = render::FindingText(fault, log, namer, render::Length::kVerdict);
  EXPECT_LE(std::ranges::count(verdict, '\n'), 56);
  EXPECT_THAT(verdict, HasSubstr("7 lines left out here"));
  EXPECT_THAT(verdict, testing::AllOf(HasSubstr("kernel0_"), HasSubstr("newest")));
  EXPECT_THAT(verdict, testing::EndsWith("GPUGUARD_SYNC=launch:1-56\n"));
  EXPECT_THAT(render::FindingText(fault, log, namer, render::Length::kFull), HasSubstr("kernel27"));
}

TEST_F(Diagnosis, WorkInFlightIsAFindingOnlyIfTheProcessVanished) {
  EXPECT_THAT(diagnose::Diagnose(Read()), testing::IsEmpty());
  Submit(stream, "kernel");
  log::Snapshot log = Read();
  EXPECT_EQ(diagnose::Diagnose(log).size(), 1);
  log.running = true;
  EXPECT_THAT(diagnose::Diagnose(log), testing::IsEmpty());
  log.running = false;
  log.header.exited = 1;
  EXPECT_THAT(diagnose::Diagnose(log), testing::IsEmpty());
}

}  // namespace
}  // namespace gpuguard::test

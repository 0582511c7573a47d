// Verdicts that rest on what the GPU itself says of a fault.

#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

using testing::Contains;

const Environment kSwallowingDump = {{"CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1"},
                                     {"CUDA_COREDUMP_GENERATION_FLAGS", "skip_abort"}};

class GpuReports : public Guarded {
 protected:
  Json Fault(const std::string& mode, Environment environment = {},
             const std::string& build = "cuda") {
    // No work runs, and so none faults, before the program waits.
    environment["SIMGPU_PACE"] = "0";
    result_ = Run({Scenario("gpu_reports_" + build), mode}, environment);
    return OnlyFinding("fault");
  }
  Json PlantedAssert(const std::string& function) {
    return Fault("planted", {{"SIMGPU_FAULT", "shifted"},
                             {"SIMGPU_FAULT_CODE", "710"},
                             {"SIMGPU_FAULT_ASSERT", function}});
  }

  Result result_;
};

TEST_F(GpuReports, TheInstructionNamesTheKernelWithNoSetting) {
  for (const char* build : {"cuda", "static"}) {
    for (const char* mode : {"misaligned", "graph", "second-gpu"}) {
      SCOPED_TRACE(std::string(build) + " " + mode);
      const Json fault = Fault(mode, {}, build);
      EXPECT_EQ(fault["certain"], true);
      EXPECT_EQ(fault["kernel_certain"], true);
      EXPECT_EQ(fault["proof"], "gpu");
      EXPECT_EQ(fault["exception"], "misaligned-address");
      EXPECT_THAT(SuspectsOf(fault), ElementsAre("shifted"));
      EXPECT_THAT(result_.err, HasSubstr("(certain, by the GPU's own report): shifted"));
      EXPECT_THAT(result_.err, HasSubstr("a misaligned access, at shifted+0x90"));
      EXPECT_THAT(result_.err, HasSubstr(SiteOf("gpu_reports.cu", "shifted")));
    }
  }
}

TEST_F(GpuReports, TheKernelCanBeCertainWhereItsLaunchIsNot) {
  const Json fault = Fault("twice");
  EXPECT_EQ(fault["certain"], false);
  EXPECT_EQ(fault["kernel_certain"], true);
  EXPECT_THAT(SuspectsOf(fault), ElementsAre("shifted", "shifted"));
  EXPECT_THAT(result_.err, HasSubstr("but its launch is not"));
  EXPECT_THAT(result_.err, HasSubstr("To find the launch, rerun with GPUGUARD_SYNC=shifted"));
}

TEST_F(GpuReports, HandlesAreNotTrustedOnAnotherBranchOrInAnotherLayout) {
  for (const Environment& driver : {Environment{{"SIMGPU_DRIVER_VERSION", "13010"}},
                                    Environment{{"SIMGPU_BREAK", "other-functions"}}}) {
    const Json fault = Fault("misaligned", driver);
    EXPECT_EQ(fault["kernel_certain"], false);
    EXPECT_EQ(fault["exception"], "misaligned-address");
    EXPECT_EQ(fault["suspects"].size(), 3);
  }
}

TEST_F(GpuReports, UnderMpsTheReportMayBeAnotherClients) {
  for (const char* mode : {"misaligned", "freed"}) {
    const Json fault = Fault(mode, {{"SIMGPU_MPS", "1"}});
    EXPECT_EQ(fault["kernel_certain"], false);
    EXPECT_EQ(fault["address"], nullptr);
  }
}

TEST_F(GpuReports, ARefusedAccessIsOnlyAHint) {
  const Json fault =
      Fault("planted", {{"SIMGPU_FAULT", "after"}, {"SIMGPU_FAULT_KIND", "refused"}});
  EXPECT_EQ(fault["kernel_certain"], false);
  EXPECT_THAT(SuspectsOf(fault), ElementsAre("after", "before", "shifted"));
  EXPECT_EQ(fault["suspects"][0]["hint_rank"], 1);
}

TEST_F(GpuReports, AnAddressIsExplainedAndRanksTheSuspects) {
  const Json fault = Fault("freed");
  EXPECT_EQ(fault["kernel_certain"], false);
  EXPECT_EQ(fault["exception"], "illegal-address");
  EXPECT_EQ(fault["address"]["access"], "read");
  EXPECT_EQ(fault["address"]["places"][0]["kind"], "freed");
  EXPECT_EQ(SuspectsOf(fault).at(0), "reads");
  EXPECT_THAT(result_.err, HasSubstr("argument 2 points into the block of the faulting address"));
}

TEST_F(GpuReports, AdviceFollowsTheException) {
  Json fault = Fault("planted", {{"SIMGPU_FAULT", "shifted"}, {"SIMGPU_FAULT_KIND", "shared"}});
  EXPECT_EQ(fault["exception"], "shared-out-of-range");
  EXPECT_THAT(result_.err, HasSubstr("Launch 2 had 2 KiB of dynamic"));
  fault = Fault("planted", {{"SIMGPU_FAULT", "shifted"}, {"SIMGPU_FAULT_KIND", "stack"}});
  EXPECT_EQ(fault["exception"], "stack-overflow");
  EXPECT_THAT(fault["advice"][0].get<std::string>(), HasSubstr("stack had 4 KiB"));
  EXPECT_THAT(result_.err, HasSubstr("cudaLimitStackSize"));
}

TEST_F(GpuReports, AnAssertsSignatureIsProof) {
  const Json fault = PlantedAssert("void shifted(int *, int)");
  EXPECT_EQ(fault["proof"], "assert");
  EXPECT_THAT(SuspectsOf(fault), ElementsAre("shifted"));
  EXPECT_EQ(fault["kernel_site"]["file"], "planted.cu");
  EXPECT_EQ(fault["kernel_site"]["line"], 7);
  EXPECT_THAT(result_.err, StartsWith("planted.cu:7: void shifted(int *, int): block: [0,0,0], "
                                      "thread: [0,0,0] Assertion `planted` failed.\ngpuguard: "));
}

TEST_F(GpuReports, AnAssertInATemplateNamesItsKernelAndIsPrintedAsItWas) {
  const Json fault = Fault("assert");
  EXPECT_EQ(fault["certain"], true);
  EXPECT_EQ(fault["assertion"], "label < 10");
  EXPECT_THAT(SuspectsOf(fault), ElementsAre("void checks<int>"));
  const std::string bare = RunUnguarded({Scenario("gpu_reports_cuda"), "assert"}).err;
  EXPECT_THAT(result_.err, StartsWith(bare + "gpuguard: "));
}

TEST_F(GpuReports, AnotherInstanceOfATemplateIsNotAccused) {
  for (const char* type : {"int", "float", "const int"}) {
    const std::string function =
        std::string("void checks(const T *__restrict__, const unsigned long) [with T = ") + type +
        "]";
    const Json fault = Fault("assert", {{"SIMGPU_FAULT", "*checks*"},
                                        {"SIMGPU_FAULT_CODE", "710"},
                                        {"SIMGPU_FAULT_ASSERT", function}});
    EXPECT_EQ(fault["kernel_certain"], std::string(type) == "int") << type;
  }
}

TEST_F(GpuReports, AnAssertInACalleeAccusesNoKernelOfItsName) {
  const Json fault = Fault("assert-in-callee");
  EXPECT_EQ(fault["kernel_certain"], false);
  EXPECT_EQ(fault["suspects"][0]["hint_rank"], nullptr);
  EXPECT_THAT(SuspectsOf(fault), Contains("calls_a_check"));
}

TEST_F(GpuReports, AnAssertsNameAloneIsAHint) {
  for (const char* function : {"after", "void after(float *)", "void after(const int *)",
                               "void after(int *) [with int N = 4]"}) {
    const Json fault = PlantedAssert(function);
    EXPECT_EQ(fault["kernel_certain"], false);
    EXPECT_THAT(SuspectsOf(fault), ElementsAre("after", "before", "shifted"));
  }
  for (const char* function : {"operator()", "unknown", "void other::after(int *)"}) {
    EXPECT_THAT(SuspectsOf(PlantedAssert(function)), ElementsAre("before", "shifted", "after"));
  }
}

TEST_F(GpuReports, AnAssertsNameAloneShortensTheVerdictAndNotTheReport) {
  const Json fault = PlantedAssert("shifted");
  EXPECT_THAT(SuspectsOf(fault), Contains("after"));
  EXPECT_THAT(result_.err, HasSubstr("1. shifted"));
  EXPECT_THAT(result_.err, HasSubstr("so the full report keeps"));
  EXPECT_THAT(result_.err, testing::Not(HasSubstr("after   grid")));
  EXPECT_THAT(Cli({"report"}).out, HasSubstr("after   grid"));
}

TEST_F(GpuReports, AWaitThatADumpLetSucceedClearsNothing) {
  for (const char* setting :
       {"GPUGUARD_MARKERS", "GPUGUARD_GRAPH_MARKERS", "GPUGUARD_SYNC", "NONE"}) {
    for (const char* mode : {"misaligned", "graph"}) {
      SCOPED_TRACE(std::string(setting) + " " + mode);
      Environment environment = kSwallowingDump;
      environment[setting] = "1";
      const Json fault = Fault(mode, environment);
      EXPECT_EQ(fault["certain"], false);
      EXPECT_EQ(fault["kernel_certain"], true);
      EXPECT_THAT(SuspectsOf(fault), ElementsAre("shifted"));
      EXPECT_THAT(result_.err, HasSubstr("set to write a core dump"));
    }
  }
  EXPECT_EQ(result_.out, "0 716\n");
}

TEST_F(GpuReports, ASwallowedFaultInNoKnownKernelKeepsItsCulpritAmongTheSuspects) {
  Environment environment = kSwallowingDump;
  environment.insert({{"SIMGPU_FAULT", "shifted"}, {"SIMGPU_FAULT_CODE", "719"}});
  const Json fault = Fault("planted", environment);
  EXPECT_EQ(result_.out, "0 719\n");
  EXPECT_EQ(fault["kernel_certain"], false);
  EXPECT_EQ(fault["rerun_with"], nullptr);
  EXPECT_THAT(SuspectsOf(fault), Contains("shifted"));
}

}  // namespace
}  // namespace gpuguard::test

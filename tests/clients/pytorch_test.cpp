// PyTorch from PyPI, unchanged, on the simulated GPU.

#include <filesystem>

#include "tests/clients/client.h"

namespace gpuguard::test {
namespace {

using PyTorch = Guarded;

constexpr char kTrain[] = "docs/examples/train.py";

TEST_F(PyTorch, AHealthyRunPrintsNothingOfOurs) {
  const Result result = Run(Client(kTrain));
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(Occurrences(result.out, "loss"), 3);
  EXPECT_EQ(result.err, "");
  EXPECT_THAT(ProcessReport()["notices"], IsEmpty());
  EXPECT_EQ(Cli({"report"}).status, 0);
  const std::vector<Json> launches = EventsOfKind("launch");
  EXPECT_GT(launches.size(), 60);
  for (const Json& launch : launches) {
    ASSERT_TRUE(launch["kernel"].is_string()) << launch["api"];
    ASSERT_THAT(launch["site"]["summary"], StartsWith("train.py:")) << launch["kernel"];
  }
}

TEST_F(PyTorch, AHealthyRunUnderEveryCheckRaisesNoAlarm) {
  for (Environment environment :
       {Environment{}, {{"PYTORCH_NO_CUDA_MEMORY_CACHING", "1"}, {"GPUGUARD_SYNC", "1"}}}) {
    environment["GPUGUARD_CHECK"] = "args,redzones,poison";
    const Result result = Run(Client(kTrain), environment);
    EXPECT_EQ(Occurrences(result.out, "loss"), 3);
    EXPECT_EQ(result.err, "");
    EXPECT_THAT(Findings(), IsEmpty());
  }
}

TEST_F(PyTorch, ABudgetGivesItsOwnErrorAfterItsRetry) {
  const Result result = Run(Client("tests/clients/out_of_memory.py", {"fails"}),
                            {{"GPUGUARD_FAIL_ALLOC", "budget:1G"}, {"GPUGUARD_CHECK", "args"}});
  EXPECT_EQ(result.out, "OutOfMemoryError\nretries 1\n");
  EXPECT_EQ(OnlyFinding("oom")["injected"], true);
}

TEST_F(PyTorch, TheDefaultVerdictIncludesTheKernel) {
  const Result result = Run(Client(kTrain), {}, {"--fault", "*GeluCUDAKernel*"});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("CUDA error: an illegal memory access"));
  EXPECT_EQ(Occurrences("\n" + result.err, "\ngpuguard: "), 1);
  EXPECT_THAT(result.err, testing::ContainsRegex(SiteOf(kTrain, "x = nn.functional.gelu(x)") +
                                                 " in forward [^\n]*\n[^\n]*GeluCUDAKernelImpl"));
  const Json finding = OnlyFinding("fault");
  EXPECT_EQ(finding["certain"], false);

  const std::string setting = finding["rerun_with"];
  ASSERT_THAT(setting, testing::AllOf(StartsWith("GPUGUARD_SYNC="), Not(EndsWith("=1"))));
  EXPECT_THAT(
      Run(Client(kTrain), {{"GPUGUARD_SYNC", setting.substr(14)}}, {"--fault", "*GeluCUDAKernel*"})
          .err,
      testing::ContainsRegex("certain, by sync mode[^\n]*GeluCUDAKernel"));
}

TEST_F(PyTorch, LitterInItsStructsRaisesNoHintAndANewKernelLeads) {
  const Result result = Run(Client("docs/examples/transformer.py"), {}, {"--fault", "*floor*"});
  EXPECT_THAT(result.err, testing::ContainsRegex("\n  1\\. [^\n]*floor_kernel"));
  EXPECT_THAT(result.err, Not(HasSubstr("\n    argument ")));
  EXPECT_GT(OnlyFinding("fault")["suspects"].size(), 40);
}

TEST_F(PyTorch, SyncModeAndMarkersGiveTheKernelAndItsLine) {
  struct Case {
    const char* kernel;
    const char* line;
    bool markers;
  };
  for (const auto& [kernel, line, markers] :
       {Case{"GeluCUDAKernel", "x = nn.functional.gelu(x)", true},
        Case{"gemm", "x = self.hidden(x)", false}, Case{"GeluBackward", "loss.backward()", true},
        Case{"multi_tensor_apply", "optimizer.step()", false}}) {
    const Result result =
        Run(Client(kTrain), {{markers ? "GPUGUARD_MARKERS" : "GPUGUARD_SYNC", "1"}},
            {"--fault", std::string("*") + kernel + "*"});
    EXPECT_THAT(result.err,
                HasSubstr(markers ? "(certain, by markers)" : "(certain, by sync mode)"))
        << kernel;
    EXPECT_THAT(result.err, HasSubstr("launched at  " + SiteOf(kTrain, line))) << kernel;
    const Json suspects = OnlyFinding("fault")["suspects"];
    ASSERT_EQ(suspects.size(), 1);
    EXPECT_THAT(suspects[0]["kernel"], HasSubstr(kernel));
    EXPECT_EQ(suspects[0]["site"]["python_inferred"], line == std::string("loss.backward()"));
  }
}

TEST_F(PyTorch, TheAutogradThreadShowsTheBackwardThatIsRunning) {
  const std::string script = "tests/clients/backward.py";
  const Result result =
      Run(Client(script), {{"GPUGUARD_SYNC", "1"}}, {"--fault", "*GeluBackward*"});
  EXPECT_THAT(result.err,
              HasSubstr("launched at  " + SiteOf(script, "second") + " in <module> (inferred)"));
}

TEST_F(PyTorch, NoLineIsInferredWhileTwoThreadsAreInDifferentBackwards) {
  const std::string script = "tests/clients/two_backwards.py";
  const Result result =
      Run(Client(script), {{"GPUGUARD_SYNC", "1"}}, {"--fault", "*GeluBackward*"});
  EXPECT_THAT(result.err, HasSubstr("(certain, by sync mode)"));
  EXPECT_THAT(result.err, Not(HasSubstr(SiteOf(script, "other"))));
}

TEST_F(PyTorch, ASpoiledCaptureIsTracedToItsLine) {
  const std::string script = "tests/clients/torch_modes.py";
  EXPECT_THAT(Run(Client(script, {"spoiled"})).err,
              HasSubstr("called at    " + SiteOf(script, "spoiled")));
  EXPECT_EQ(OnlyFinding("spoiled-capture")["error"], "cudaErrorStreamCaptureInvalidated");
}

TEST_F(PyTorch, KeepsItsRetryWhichStaysOffStderr) {
  const Result result = Run(Client("tests/clients/out_of_memory.py", {"recovers"}),
                            {{"GPUGUARD_OOM", "throw"}}, {"--memory", "1G"});
  EXPECT_EQ(result.out, "retries 1\n");
  EXPECT_EQ(result.err, "");
  EXPECT_EQ(ProcessReport()["recovered_allocation_failures"], 1);
}

TEST_F(PyTorch, KeepsItsOwnErrorAndTheHoldersAreShown) {
  const std::string script = "tests/clients/out_of_memory.py";
  const Result result =
      Run(Client(script, {"fails"}), {{"GPUGUARD_OOM", "throw"}}, {"--memory", "1G"});
  EXPECT_EQ(result.out, "OutOfMemoryError\nretries 1\n");
  EXPECT_THAT(result.err, HasSubstr("a tensor of 700 MiB at " + SiteOf(script, "batch")));
  EXPECT_THAT(result.err, HasSubstr("600 MiB in 1 tensor from " + SiteOf(script, "weights")));
  EXPECT_THAT(Cli({"report"}).out, HasSubstr("cudaMalloc of 700 MiB failed"));
  EXPECT_EQ(OnlyFinding("oom")["outcome"], "caller-recovers");
}

constexpr char kHolds[] = "tests/clients/holds_memory.py";

TEST_F(PyTorch, TheLedgerAgreesWithMemoryReserved) {
  for (const auto& [setting, kind] : {std::pair{"expandable_segments:False", "device"},
                                      {"expandable_segments:True", "physical"}}) {
    const Result result =
        Run(Client(kHolds, {"empties"}), {{"PYTORCH_ALLOC_CONF", setting}}, {"--instant"});
    const Json ledger = Json::parse(Cli({"memory", "--json"}).out)["processes"][0];
    const Json& torch = ledger["places"][0]["libraries"][0];
    EXPECT_EQ(torch["caching_allocator"], "PyTorch");
    EXPECT_EQ(result.out, torch["bytes"].dump() + " " + torch["peak_bytes"].dump() + "\n");
    EXPECT_LT(torch["bytes"], torch["peak_bytes"]);
    EXPECT_EQ(ledger["places"][0]["sites"][0]["memory"], kind);
    EXPECT_THAT(ledger["leaks"], IsEmpty()) << setting;
  }
}

TEST_F(PyTorch, TensorsThatPileUpAreALeak) {
  Run(Client(kHolds, {"leaks"}), {}, {"--instant"});
  const Json leak = OnlyFinding("leak");
  EXPECT_THAT(leak["site"]["summary"], StartsWith(SiteOf(kHolds, "kept")));
  EXPECT_EQ(leak["caching_allocator"], "PyTorch");
}

TEST_F(PyTorch, ItsCacheStarvesCublas) {
  const Result result = Run(Client(kHolds, {"cublas"}), {}, {"--memory", "1G"});
  EXPECT_THAT(result.out, HasSubstr("CUBLAS_STATUS_ALLOC_FAILED"));
  const std::string report = Cli({"report"}).out;
  for (const std::string& part :
       Names{"This is out of memory, though cuBLAS", "called at    " + SiteOf(kHolds, "product"),
             "PyTorch's 1020 MiB", "1018 MiB cached", "torch.cuda.empty_cache()"}) {
    EXPECT_THAT(report, HasSubstr(part));
  }
}

TEST_F(PyTorch, AHangGivesTheWaitingLineAndTheKernel) {
  const std::string script = "tests/clients/hangs.py";
  for (const std::string mode : {"item", "poll"}) {
    std::filesystem::remove_all(folder_ / "logs");
    Process process(Simulated(Client(script, {mode})),
                    Preloaded({{"SIMGPU_HANG", "*GeluCUDA*"}, {"GPUGUARD_HANG", "300ms"}}));
    ASSERT_TRUE(process.WaitForError("called at    " + SiteOf(script, mode))) << mode;
    Json findings;
    ASSERT_TRUE(
        Eventually(std::chrono::seconds(60), [&] { return !(findings = Findings()).empty(); }));
    const Json& hang = findings[0];
    EXPECT_EQ(hang["threads"].at(0)["waiting"], mode == "poll" ? "polling" : "blocked");
    EXPECT_THAT(hang["suspects"].at(0)["kernel"], HasSubstr("GeluCUDAKernel"));
    EXPECT_THAT(hang["suspects"][0]["site"]["summary"], StartsWith(SiteOf(script, "stuck")));
  }
}

}  // namespace
}  // namespace gpuguard::test

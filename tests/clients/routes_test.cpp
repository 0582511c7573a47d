// Real clients that reach the GPU by different routes, each with a fault traced to its Python line.

#include "tests/clients/client.h"

namespace gpuguard::test {
namespace {

constexpr char kModes[] = "tests/clients/torch_modes.py";

class Routes : public Guarded {
 protected:
  // Returns the verdict under `setting`. Without it, the kernel must be among the suspects.
  std::string Trace(const Command& command, const std::string& kernel, const std::string& site,
                    Environment environment = {}, const char* setting = "GPUGUARD_SYNC") {
    environment["TRITON_CACHE_DIR"] = folder_ / "triton";
    environment["TORCHINDUCTOR_CACHE_DIR"] = folder_ / "torchinductor_test";
    const Command flags = {"--memory", "1G", "--fault", "*" + kernel + "*"};
    const auto is_culprit = [&](const Json& suspect) {
      const bool named = suspect["kernel"].get<std::string>().find(kernel) != std::string::npos;
      return named && suspect["site"]["summary"].get<std::string>().starts_with(site + " ");
    };

    Result result;
    for (const char* value : {"0", "1"}) {
      environment[setting] = value;
      result = Run(command, environment, flags);
      EXPECT_NE(result.status, 0);
      const Json process = ProcessReport();
      const Json suspects = process["findings"].back().at("suspects");
      EXPECT_TRUE(std::ranges::any_of(suspects, is_culprit)) << result.err;
      EXPECT_TRUE(*value == '0' || suspects.size() == 1) << result.err;
      const auto allocator = environment.find("PYTORCH_ALLOC_CONF");
      const bool no_tensors =
          allocator != environment.end() && allocator->second.starts_with("backend:");
      EXPECT_EQ(process["notices"].size(), no_tensors ? 1 : 0) << process["notices"];
    }
    return result.err;
  }

  void TraceForCertain(const Command& command, const std::string& kernel, const std::string& site,
                       const Environment& environment = {}) {
    EXPECT_THAT(Trace(command, kernel, site, environment), HasSubstr("(certain, by sync mode)"));
  }

  void TraceScript(const std::string& script) {
    TraceForCertain(Client(script), "double_values", SiteOf(script, "launch"));
  }

  void TraceAllocator(const std::string& setting, const std::string& api) {
    TraceForCertain(Client(kModes, {"allocator"}), "Gelu", SiteOf(kModes, "allocator"),
                    {{"PYTORCH_ALLOC_CONF", setting},
                     {"PYTORCH_CUDA_ALLOC_CONF", setting},
                     {"GPUGUARD_OOM", "throw"}});
    Json oom = Findings().at(0);
    EXPECT_EQ(oom["api"], api);
    EXPECT_EQ(oom["outcome"], "caller-recovers");
    EXPECT_THAT(oom["holders"].at(0)["site"]["summary"], StartsWith(SiteOf(kModes, "held")));
  }
};

TEST_F(Routes, CudaGraphs) {
  const std::string verdict = Trace(Client(kModes, {"graph"}), "Gelu", SiteOf(kModes, "graph"), {},
                                    "GPUGUARD_GRAPH_MARKERS");
  EXPECT_THAT(verdict, HasSubstr("(certain, by markers)"));
  EXPECT_THAT(verdict, HasSubstr("replayed at  " + SiteOf(kModes, "replay")));
}

TEST_F(Routes, TorchCompile) {
  TraceForCertain(Client(kModes, {"compile"}), "fused_add_gelu", SiteOf(kModes, "compile"));
}

TEST_F(Routes, ExpandableSegments) { TraceAllocator("expandable_segments:True", "cuMemCreate"); }
TEST_F(Routes, TheAsyncAllocator) { TraceAllocator("backend:cudaMallocAsync", "cudaMallocAsync"); }

TEST_F(Routes, DataLoaderWorkersLeaveNoLogs) {
  TraceForCertain(Client(kModes, {"loader"}), "Gelu", SiteOf(kModes, "loader"));
  EXPECT_EQ(LogFiles().size(), 2);
}

TEST_F(Routes, Triton) { TraceScript("tests/clients/triton_kernel.py"); }
TEST_F(Routes, Numba) { TraceScript("tests/clients/numba_kernel.py"); }
TEST_F(Routes, CudaBindings) { TraceScript("tests/clients/bindings_kernel.py"); }

// Its kernels do nothing on the simulator, so the failed assert is planted. HIP 5.2 cannot read its
// code objects.
class Quadrants : public Guarded {
 protected:
  static constexpr char kScript[] = "tests/clients/quadrants_assert.py";

  Result RunOnHip6(Environment environment) {
    environment["ROCM_PATH"] = Download("quadrants/rocm");
    environment["HOME"] = folder_.path();
    return Run({Download("quadrants/bin/python"), SourcePath(kScript)}, environment, {"--hip6"});
  }

  void ExpectItsKernelFirst(const std::string& kind) {
    const Json suspect = OnlyFinding(kind)["suspects"].at(0);
    EXPECT_THAT(suspect["kernel"], StartsWith("check_depths"));
    EXPECT_THAT(suspect["site"]["summary"], StartsWith(SiteOf(kScript, "launch")));
    EXPECT_THAT(ProcessReport()["notices"], Not(testing::Contains(HasSubstr("bypasses"))));
  }
};

TEST_F(Quadrants, ATrapBecomesAPythonException) {
  const Result result = RunOnHip6({{"SIMGPU_FAULT", "check_depths*"},
                                   {"SIMGPU_FAULT_CODE", "719"},
                                   {"GPUGUARD_HIP_FAULT", "error"}});
  EXPECT_THAT(result.out, testing::ContainsRegex("caught .*hipErrorLaunchFailure")) << result.err;
  EXPECT_EQ(result.status, 3);
  EXPECT_EQ(OnlyFinding("fault")["certain"], true);
  ExpectItsKernelFirst("fault");
}

TEST_F(Quadrants, AHangIsTracedToItsKernel) {
  const Result result = RunOnHip6(
      {{"SIMGPU_HANG", "check_depths*"}, {"GPUGUARD_HANG", "3s"}, {"GPUGUARD_EXIT_ON", "hang"}});
  EXPECT_EQ(result.status, 87);
  EXPECT_THAT(result.err, HasSubstr("hipStreamSynchronize"));
  ExpectItsKernelFirst("hang");
}

TEST_F(Routes, PyCudaKeepsItsRetryAndItsOwnError) {
  const Command command = {Download("pycuda/bin/python"),
                           SourcePath("tests/clients/pycuda_retries.py")};
  const Command flags = {"--memory", "256M"};
  const Result result = Run(command, {}, flags);
  EXPECT_THAT(result.out, StartsWith("retried\nPyCUDA's own: cuMemAlloc failed"));
  EXPECT_EQ(result.out, RunUnguarded(command, flags).out);
  EXPECT_EQ(ProcessReport()["recovered_allocation_failures"], 1);
}

}  // namespace
}  // namespace gpuguard::test

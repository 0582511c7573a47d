// NVIDIA's real libraries, with no GPU, answer the same with and without the preload, and what they
// fetch as they start raises no notice.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

#include "tests/preload/abi/binaries.h"
#include "tests/preload/abi/paired_run.h"
#include "tests/preload/abi/rows.h"

namespace gpuguard::test {
namespace {

using testing::Contains;
using testing::IsEmpty;

// Keeps out a driver that the machine may have: the loader gives up at a file that is no library.
class NoDriver {
 public:
  NoDriver() { WriteFile(folder_ / "libcuda.so.1", ""); }
  Environment environment() const { return {{"LD_LIBRARY_PATH", folder_.path()}}; }

 private:
  TempDir folder_;
};

struct Case {
  const char* name;
  const char* library;
  const char* function = nullptr;
};

std::string NameOf(const testing::TestParamInfo<Case>& info) { return info.param.name; }
void PrintTo(const Case& one, std::ostream* out) { *out << one.library; }

class LinkedRuntime : public testing::TestWithParam<Case> {};

TEST_P(LinkedRuntime, AnswersTheSame) {
  const std::filesystem::path library = Download(GetParam().library);
  const TempDir folder;
  OutputOf({"c++", "-o", folder / "host", BuildPath("tests/preload/abi/libruntime_host.a"), library,
            "-Wl,-rpath," + library.parent_path().string(), "-ldl", "-lrt", "-pthread"});

  const PairedRun alone({folder / "host"}, NoDriver().environment());
  EXPECT_THAT(alone.bare(), Contains("malloc 35"));
  EXPECT_EQ(alone.guarded(), alone.bare());

  const PairedRun run({folder / "host"}, WithRealDriver());
  EXPECT_THAT(run.bare(), testing::IsSupersetOf({"malloc 100", "driver 13020"}));
  EXPECT_EQ(run.guarded(), run.bare());
  EXPECT_THAT(run.Notices(), IsEmpty());
  EXPECT_THAT(run.Events(), Contains("cudaMalloc 100").Times(library.extension() == ".a" ? 0 : 1));
}

INSTANTIATE_TEST_SUITE_P(
    Real, LinkedRuntime,
    testing::Values(Case{"Shared11_8", "vendors/cuda11/lib/libcudart.so"},
                    Case{"Shared12_8", "toolkits/cuda12/lib/libcudart.so"},
                    Case{"Shared13_0", "toolkits/cuda13/lib/libcudart.so"},
                    Case{"Shared13_5", "vendors/cuda-newest/lib/libcudart.so"},
                    Case{"Static12_9", "vendors/cuda12-static/targets/*/lib/libcudart_static.a"},
                    Case{"Static13_0", "toolkits/cuda13/lib/libcudart_static.a"},
                    Case{"Static13_5", "vendors/cuda-newest/lib/libcudart_static.a"}),
    NameOf);

class EveryRow : public testing::TestWithParam<Case> {};

TEST_P(EveryRow, PassesOnACallWithNullArgumentsAndRecordsItOnce) {
  const std::string library = Download(GetParam().library);
  std::vector<std::string> requests;
  for (const Symbol& symbol : ExportsOf(library)) {
    // The driver itself follows this one's null pointer.
    if (symbol.name.starts_with("cuMemcpy3DPeer")) continue;
    const auto row = std::ranges::find(Rows(), symbol.name, &Row::symbol);
    if (row != Rows().end() && IsRecorded(row->op)) requests.push_back("call " + symbol.name);
  }
  ASSERT_GT(requests.size(), 100);
  // The probe drops its launches' errors, which would be reported at exit.
  Environment environment = WithRealDriver();
  environment["GPUGUARD_VERBOSITY"] = "quiet";
  const PairedRun run(Probe(library, requests).command(), environment);
  EXPECT_THAT(run.guarded(), testing::ContainerEq(run.bare()));
  EXPECT_THAT(run.Events(), testing::ContainerEq(run.bare()));
}

INSTANTIATE_TEST_SUITE_P(Real, EveryRow,
                         testing::Values(Case{"Driver", "vendors/driver/cuda-compat/libcuda.so.1"},
                                         Case{"Cudart11_8", "vendors/cuda11/lib/libcudart.so"},
                                         Case{"Cudart12_8", "toolkits/cuda12/lib/libcudart.so"},
                                         Case{"Cudart13_0", "toolkits/cuda13/lib/libcudart.so"},
                                         Case{"Cudart13_5",
                                              "vendors/cuda-newest/lib/libcudart.so"}),
                         NameOf);

class MathLibrary : public testing::TestWithParam<Case> {};

TEST_P(MathLibrary, AnswersTheSame) {
  const std::string library = ClientFile(GetParam().library);
  const std::string create = std::string("create ") + GetParam().function;
  const PairedRun alone(Probe(library, {create}).command(), NoDriver().environment());
  EXPECT_EQ(alone.guarded(), alone.bare());

  const PairedRun run(Probe(library, {create, "log"}).command(), WithRealDriver());
  EXPECT_EQ(run.guarded(), run.bare());
  EXPECT_THAT(run.Notices(), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(
    Real, MathLibrary,
    testing::Values(Case{"Cublas", "nvidia/cublas/lib/libcublas.so.12", "cublasCreate_v2"},
                    Case{"CublasLt", "nvidia/cublas/lib/libcublasLt.so.12", "cublasLtCreate"},
                    Case{"Cudnn", "nvidia/cudnn/lib/libcudnn.so.9", "cudnnCreate"},
                    Case{"Cusparse", "nvidia/cusparse/lib/libcusparse.so.12", "cusparseCreate"}),
    NameOf);

}  // namespace
}  // namespace gpuguard::test

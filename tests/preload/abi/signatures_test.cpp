// Every row against the vendors' declarations and symbol versions.

#include <cuda.h>
#include <driver_types.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <iostream>

#include "base/text.h"
#include "hooks/abi.h"
#include "hooks/cuda/fence_calls.h"
#include "tests/preload/abi/compare.h"
#include "tests/preload/abi/releases.h"
#include "tests/support/process.h"

namespace gpuguard::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

// No header that the tests can fetch declares these. They follow AMD's source.
const std::set<std::string> kUndeclared = {
    "__hipRegisterFunction@hip_4.2",        "__hipUnregisterFatBinary@hip_4.2",
    "hipExecutionCtxDestroy@hip_7.14",      "hipExecutionCtxRecordEvent@hip_7.14",
    "hipExecutionCtxStreamCreate@hip_7.14", "hipExecutionCtxSynchronize@hip_7.14",
    "hipExtModuleLaunchKernel@hip_4.2",     "hipGetProcAddress_spt@hip_7.2",
    "hipHccModuleLaunchKernel@hip_4.2",     "hipKernelGetFunction@hip_7.2",
};

// No library that the tests can fetch exports these. HIP's versions follow AMD's linker script, and
// the driver has none.
const std::set<std::string> kUnexported = {
    "cuFabricCpyBatchAsync",
    "cuFabricCpyBatchAsync_ptsz",
    "cuGraphAddNode_v3",
    "cuGraphNodeSetParams_v2",
    "cuStreamBeginRecaptureToGraph",
    "cuStreamBeginRecaptureToGraph_ptsz",
    "hipDrvLaunchKernelEx@hip_6.5",
    "hipEventRecordWithFlags@hip_6.4",
    "hipExecutionCtxDestroy@hip_7.14",
    "hipExecutionCtxRecordEvent@hip_7.14",
    "hipExecutionCtxStreamCreate@hip_7.14",
    "hipExecutionCtxSynchronize@hip_7.14",
    "hipGetDriverEntryPoint@hip_7.1",
    "hipGetDriverEntryPoint_spt@hip_7.1",
    "hipGetProcAddress_spt@hip_7.2",
    "hipGraphNodeSetParams@hip_6.2",
    "hipKernelGetFunction@hip_7.2",
    "hipLaunchKernelExC@hip_6.5",
    "hipLibraryGetKernel@hip_7.2",
    "hipLibraryUnload@hip_7.2",
    "hipMemcpy3DBatchAsync@hip_7.1",
    "hipMemcpy3DPeer@hip_7.1",
    "hipMemcpy3DPeerAsync@hip_7.1",
    "hipMemcpyBatchAsync@hip_7.1",
    "hipMemsetD2D16@hip_7.1",
    "hipMemsetD2D16Async@hip_7.1",
    "hipMemsetD2D32@hip_7.1",
    "hipMemsetD2D32Async@hip_7.1",
    "hipMemsetD2D8@hip_7.1",
    "hipMemsetD2D8Async@hip_7.1",
    "hipStreamBatchMemOp@hip_6.4",
};

// The rows, under each of their versions, that no release passes `covers` for.
template <class Predicate>
std::set<std::string> Uncovered(Predicate covers) {
  std::set<std::string> left = HookedSymbols();
  for (const Release& release : Releases()) {
    size_t count = 0;
    for (const Row& row : Rows()) {
      for (const std::string& version : row.versions) {
        if (!release.Has(row, version) || !covers(release, row)) continue;
        left.erase(Versioned(row.symbol, version));
        ++count;
      }
    }
    if (count != 0) std::cout << release.name << ": " << count << " rows\n";
  }
  return left;
}

TEST(Signatures, MatchEveryHeaderThatDeclaresThem) {
  const auto left = Uncovered([](const Release& release, const Row& row) {
    const auto real = release.headers.functions.find(row.symbol);
    if (real == release.headers.functions.end()) return false;
    EXPECT_THAT(Differences(row, StandIns().functions.at(row.id), real->second), IsEmpty())
        << row.symbol << " in " << release.name;
    return true;
  });
  EXPECT_THAT(left, testing::ContainerEq(kUndeclared));
}

TEST(Versions, AreThoseOfARealLibrary) {
  const auto left =
      Uncovered([](const Release& release, const Row&) { return !release.exports.empty(); });
  EXPECT_THAT(left, testing::ContainerEq(kUnexported));
}

TEST(Structs, AreAllReachedFromARow) {
  std::set<std::string> reached;
  for (const Row& row : Rows()) {
    for (const Parameter& parameter : StandIns().functions.at(row.id).parameters) {
      reached.insert({parameter.shape.name, parameter.pointee.name});
    }
  }
  std::vector<std::string> others;
  for (const auto& [name, file] : StandIns().struct_files) {
    const bool mirrored = file.ends_with("hooks/abi.h") || file.ends_with("base/vendor_abi.h");
    if (mirrored && !reached.contains(name)) others.push_back(name);
  }
  // The last is compared as a part of AllocationProperties, and the others below.
  EXPECT_THAT(others, testing::ElementsAre("DriverSetNode", "HipHostNode", "LaunchAttribute",
                                           "MemLocation"));
}

TEST(Structs, ThatOurOwnCallsPassHaveTheVendorsLayout) {
  Declarations ours;
  Parse(
      "#include \"hooks/abi.h\"\nusing namespace gpuguard;\nusing namespace hooks;\n"
      "extern \"C\" int Add(const DriverSetNode*, const HipHostNode*);",
      {"-std=c++20", "-I" + SourcePath(""), "-I" + SourcePath("src")}, ours);
  size_t checked = 0;
  for (const Release& release : Releases()) {
    const bool hip = release.table == Table::kHip;
    const auto real =
        release.headers.functions.find(hip ? "hipGraphAddHostNode" : "cuGraphAddMemsetNode");
    if (real == release.headers.functions.end()) continue;
    EXPECT_THAT(LayoutDifferences(ours.functions.at("Add").parameters[hip ? 1 : 0].pointee,
                                  real->second.parameters[4].pointee),
                IsEmpty())
        << release.name;
    ++checked;
  }
  EXPECT_GE(checked, 6);
}

TEST(Structs, LaunchAttributesHaveTheVendorsLayout) {
  using hooks::LaunchAttribute;
  constexpr size_t kEvent = offsetof(LaunchAttribute, event);
  EXPECT_EQ(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
  EXPECT_EQ(offsetof(LaunchAttribute, id), offsetof(CUlaunchAttribute, id));
  EXPECT_EQ(kEvent, offsetof(CUlaunchAttribute, value.programmaticEvent.event));
  EXPECT_EQ(kEvent, offsetof(CUlaunchAttribute, value.launchCompletionEvent.event));
  EXPECT_EQ(kEvent, offsetof(CUlaunchAttribute, value.programmaticStreamSerializationAllowed));
  EXPECT_EQ(sizeof(LaunchAttribute), sizeof(cudaLaunchAttribute));
  EXPECT_EQ(kEvent, offsetof(cudaLaunchAttribute, val.programmaticEvent.event));
  EXPECT_EQ(kEvent, offsetof(cudaLaunchAttribute, val.launchCompletionEvent.event));
}

TEST(Structs, OfVirtualMemoryHaveTheVendorsLayout) {
  using hooks::AccessRule;
  using hooks::PhysicalProperties;
  EXPECT_EQ(sizeof(PhysicalProperties), sizeof(CUmemAllocationProp));
  EXPECT_EQ(offsetof(PhysicalProperties, rdma),
            offsetof(CUmemAllocationProp, allocFlags.gpuDirectRDMACapable));
  EXPECT_EQ(sizeof(AccessRule), sizeof(CUmemAccessDesc));
  EXPECT_EQ(offsetof(AccessRule, flags), offsetof(CUmemAccessDesc, flags));
}

TEST(Signatures, MistakesAreCaught) {
  const struct {
    const char* symbol;
    const char* parameters;
    const char* complaint;
  } mistakes[] = {
      {"cuMemAlloc_v2", "(Address* out)", "takes 2 arguments"},
      {"cuMemAlloc_v2", "(Address* out, unsigned bytes)", "has 8 bytes, not 4"},
      {"cuMemAlloc_v2", "(Address* out, double bytes)", "another class"},
      {"cuMemAlloc", "(Address* out, unsigned bytes)", "does not point to a word of 8"},
      {"cuMemFreeHost", "(Address* out)", "does not point to a word of 8"},
      {"cuMemcpy2D_v2", "(Copy2DParams* params)", "no out-parameter"},
      {"cuEventRecord", "(Address stream, Address event)", "not our 'stream'"},
      {"cuEventRecord", "(Address event, Address)", "argument 2 (hStream) is not our ''"},
      {"cuMemcpy", "(Address from, Address to, size_t bytes)", "not our 'from'"},
      {"cuMemMap", "(Address at, size_t, size_t bytes, Address, uint64_t)", "not our 'bytes'"},
      {"cuMemcpy2D", "(const Copy2DParams* params)", "width is not where WidthInBytes is"},
      {"cuMemcpy3D_v2", "(const Copy2DParams* params)", "width is not where WidthInBytes is"},
      {"cuMemcpy2D_v2", "(const MemLocation* params)", "paired with no field"},
  };
  std::string table;
  for (const auto& mistake : mistakes) {
    table += Cat("ROW(row", &mistake - mistakes, ", , , ", mistake.parameters, ")\n");
  }
  const Declarations ours = ParseRows(table);
  for (const auto& mistake : mistakes) {
    const auto found =
        Differences(Row{}, ours.functions.at(Cat("row", &mistake - mistakes)),
                    ReleaseNamed("cuda.h 12.8").headers.functions.at(mistake.symbol));
    EXPECT_THAT(found, testing::Contains(HasSubstr(mistake.complaint))) << mistake.parameters;
  }
}

}  // namespace
}  // namespace gpuguard::test

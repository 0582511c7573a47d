// Faults on AMD's real runtimes, which report them by a callback and then abort.

#include <hsa/hsa_ext_amd.h>

#include <csignal>
#include <cstddef>

#include "base/text.h"
#include "hooks/hsa/abi.h"
#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

namespace hsa = hooks::hsa;

static_assert(hsa::kBreak == HSA_STATUS_INFO_BREAK && hsa::kError == HSA_STATUS_ERROR &&
              hsa::kException == HSA_STATUS_ERROR_EXCEPTION &&
              hsa::kBeyondAperture == HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION &&
              hsa::kIllegalInstruction == HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION &&
              hsa::kMemoryFault == HSA_STATUS_ERROR_MEMORY_FAULT);
static_assert(hsa::kReasonReadOnly == HSA_AMD_MEMORY_FAULT_READ_ONLY &&
              hsa::kReasonImprecise == HSA_AMD_MEMORY_FAULT_IMPRECISE &&
              hsa::kReasonSramEcc == HSA_AMD_MEMORY_FAULT_SRAMECC);
static_assert(offsetof(hsa::Queue, size) == offsetof(hsa_queue_t, size));

constexpr int kAborted = 128 + SIGABRT;

std::string Site(const std::string& label) {
  return SiteOf("tests/preload/rocm/faults.hip", label);
}

const Environment kError = {{"GPUGUARD_HIP_FAULT", "error"}};

class Rocm : public Guarded, public testing::WithParamInterface<std::string> {
 protected:
  Result Fault(Command arguments, const Environment& environment = {}, Command flags = {}) {
    arguments.insert(arguments.begin(), BuildPath("tests/preload/rocm/faults"));
    for (const std::string& flag : FlagsFor(GetParam())) flags.push_back(flag);
    return Run(arguments, environment, flags);
  }

  Json OnlyPlace(const std::string& kind) const {
    const Json places = OnlyFinding("fault").at("address").at("places");
    EXPECT_EQ(places.at(0).at("kind"), kind);
    return places.at(0);
  }
};

INSTANTIATE_TEST_SUITE_P(On, Rocm, testing::ValuesIn(HipBuilds()),
                         [](const auto& info) { return info.param; });

TEST_P(Rocm, F18TheVerdictComesBeforeRocmsOwnMessageAndAbort) {
  const Result result = Fault({"past"});
  EXPECT_EQ(result.status, kAborted);
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err,
              StartsWith("gpuguard: illegal memory access (hipErrorIllegalAddress) on GPU 0,"));
  EXPECT_THAT(result.err, HasSubstr("(certain, nothing else was unfinished): store"));
  EXPECT_THAT(result.err, HasSubstr("launched at  " + Site("store")));
  EXPECT_THAT(result.err, HasSubstr("4 KiB past the block allocated at " + Site("cache")));
  EXPECT_THAT(result.err, Not(HasSubstr("Reported")));

  const Json finding = OnlyFinding("fault");
  EXPECT_EQ(finding["certain"], true);
  EXPECT_EQ(finding["cause"], "memory-fault");
  EXPECT_THAT(result.err,
              EndsWith(Cat("on address ", finding["address"]["value"].get<std::string>(),
                           ". Reason: Page not present or supervisor privilege.\n")));
  const Json place = OnlyPlace("past");
  EXPECT_EQ(place["distance"], 4096);
  EXPECT_EQ(place["block"]["bytes"], 1 << 20);
  EXPECT_THAT(place["block"]["allocated_at"]["summary"], StartsWith(Site("cache")));
  EXPECT_THAT(Cli({"report"}).out, HasSubstr(place["text"].get<std::string>()));
}

TEST_P(Rocm, TheAddressRanksSuspectsButProvesNothing) {
  const Result result = Fault({"freed", "crowd"});
  EXPECT_THAT(result.err, Not(HasSubstr("(certain")));
  EXPECT_THAT(result.err, HasSubstr("which was freed at " + Site("free")));
  const Json finding = OnlyFinding("fault");
  EXPECT_EQ(finding["certain"], false);
  EXPECT_THAT(SuspectsOf(finding), testing::IsSupersetOf({"fill", "hold", "scale"}));
  EXPECT_EQ(SuspectsOf(finding).at(0), "store");
  EXPECT_THAT(OnlyPlace("freed")["block"]["freed_at"]["summary"], StartsWith(Site("free")));
}

TEST_P(Rocm, TheGpuHasHipsNumber) {
  const Result result = Fault({"peer"}, {{"HIP_VISIBLE_DEVICES", "1,0"}});
  EXPECT_THAT(result.err, HasSubstr("(hipErrorIllegalAddress) on GPU 0,"));
  EXPECT_THAT(result.err, HasSubstr("(1 MiB on GPU 1); peer access is off"));
  EXPECT_THAT(result.err, HasSubstr("Memory access fault by GPU node-2"));
  EXPECT_EQ(OnlyFinding("fault")["certain"], true);
}

TEST_P(Rocm, F19ATrapIsNamedBeforeTheAbort) {
  const Result result = Fault({"trap"});
  EXPECT_EQ(result.status, kAborted);
  EXPECT_THAT(result.err, HasSubstr("(certain, nothing else was unfinished): check_index"));
  EXPECT_THAT(result.err, HasSubstr("launched at  " + Site("trap")));
  EXPECT_THAT(result.out + result.err, HasSubstr("HSA_STATUS_ERROR_EXCEPTION"));
  const Json finding = OnlyFinding("fault");
  EXPECT_EQ(finding["error"], "hipErrorLaunchFailure");
  EXPECT_EQ(finding["cause"], "trap");
  EXPECT_EQ(finding["address"], nullptr);
}

TEST_P(Rocm, F19OnRequestEveryWaitEndsWithAStickyError) {
  for (const auto& [fault, code] : {std::pair("trap", " 719"), {"null", " 700"}}) {
    const Result result = Fault({fault, "every"}, kError);
    const auto times = [error = code](int count) {
      std::string text;
      while (count-- > 0) text += error;
      return text;
    };
    EXPECT_EQ(result.out,
              Cat("waits", times(7), ", callback", code, ", dependent kernel never ran\nsync", code,
                  "\nthen", times(4), '\n'));
    EXPECT_EQ(result.status, 3);
    EXPECT_EQ(Occurrences(result.err, "gpuguard: "), 1) << result.err;
    EXPECT_EQ(OnlyFinding("fault")["aborts"], false);
  }
  OnlyPlace("null");
}

TEST_P(Rocm, AProgramThatExitsDuringTheVerdictStillAborts) {
  const Result result = Fault({"host", "exit"}, {{"SIMGPU_TRUTH", folder_ / "truth"}});
  EXPECT_EQ(result.status, kAborted);
  OnlyPlace("host");
}

TEST_P(Rocm, AnotherLibrarysQueueRulesOutCertaintyAndTheError) {
  const Result result = Fault({"past", "foreign"}, kError);
  EXPECT_EQ(result.status, kAborted);
  EXPECT_THAT(result.err, HasSubstr("cannot end the waits of a library other than HIP"));
  EXPECT_EQ(OnlyFinding("fault")["certain"], false);
}

TEST_P(Rocm, AHardwareFailureAccusesNoKernelAndCanEndTheProcess) {
  const bool ecc = GetParam() == "hip";
  const Result result =
      Fault({"past"}, {{"SIMGPU_FAULT_CODE", ecc ? "214" : "702"}, {"GPUGUARD_EXIT_ON", "fault"}},
            {"--fault", "store"});
  EXPECT_EQ(result.status, 86);
  const Json finding = OnlyFinding("fault");
  EXPECT_EQ(finding["aborts"], false);
  EXPECT_EQ(finding["cause"], ecc ? "ecc" : "reset");
  EXPECT_EQ(finding["suspects"].size(), ecc ? 0 : 1);
  EXPECT_EQ(finding["certain"], false);
}

TEST_P(Rocm, NoModeErasesThePendingError) {
  const Result result = Fault(
      {"refusals"}, {{"GPUGUARD_SYNC", "1"}, {"GPUGUARD_MARKERS", "1"}, {"GPUGUARD_TRACE", "1"}});
  EXPECT_THAT(result.out, testing::MatchesRegex("0 0 0\n(9 9|1 1) 0\n2 2 0\n1 1 0\n(9 9|1 1) 0\n"));
}

TEST_P(Rocm, AClientThatPacksItsArgumentsAndHandlesTheAbort) {
  const std::string script = "tests/preload/rocm/packs_arguments.py";
  Command flags = FlagsFor(GetParam());
  flags.insert(flags.end(), {"--fault", "Store"});
  const Result result =
      Run({"python3", SourcePath(script), BuildPath("tests/sim/hsa/tests/module.hsaco")},
          {{"SIMGPU_FAULT_CODE", "719"}}, flags);
  EXPECT_EQ(result.status, kAborted);
  EXPECT_THAT(result.err, HasSubstr("launched at  " + SiteOf(script, "launch")));
  EXPECT_THAT(result.err, HasSubstr("Fatal Python error: Aborted"));
  const Json arguments = OnlyFinding("fault")["suspects"].at(0)["arguments"];
  EXPECT_EQ(arguments.at(0)["value"], "0x7");
  EXPECT_EQ(arguments.at(1)["value"], EventsOfKind("alloc").at(0)["address"]);
  EXPECT_EQ(arguments.at(2)["value"], "0x12c");
}

TEST_P(Rocm, SyncModeAndMarkersEachNameTheKernel) {
  Fault({"past", "crowd"}, {{"GPUGUARD_MARKERS", "1"}});
  EXPECT_EQ(OnlyFinding("fault")["proof"], "markers");
  EXPECT_THAT(SuspectsOf(OnlyFinding("fault")), ElementsAre("store"));
  Fault({"past", "unproved"}, {{"GPUGUARD_SYNC", "store"}});
  EXPECT_EQ(OnlyFinding("fault")["proof"], "sync");
  EXPECT_THAT(SuspectsOf(OnlyFinding("fault")), ElementsAre("store"));
}

class RocmGraphs : public Rocm {
 protected:
  Result Replay(const std::string& mode, bool marked) {
    return Run({Scenario("graphs_" + GetParam()), mode},
               {{"GPUGUARD_GRAPH_MARKERS", marked ? "1" : "0"}, {"MALLOC_PERTURB_", "85"}});
  }
};

INSTANTIATE_TEST_SUITE_P(On, RocmGraphs, testing::ValuesIn(HipBuilds()),
                         [](const auto& info) { return info.param; });

TEST_P(RocmGraphs, ListTheirKernelsWithSitesAndArguments) {
  const std::string verdict = Replay("child", false).err;
  EXPECT_THAT(verdict, testing::ContainsRegex("1\\. scale .* node 3 of 4[^\n]*\n    captured at  " +
                                              SiteOf("graphs.cu", "scale")));
  EXPECT_THAT(verdict, HasSubstr("argument 1 (int*) is null"));
  EXPECT_EQ(OnlyFinding("fault")["certain"], false);
}

TEST_P(RocmGraphs, MarkersSurviveUpdatesAndKeepTheirErrors) {
  const Result result = Replay("set-node", true);
  EXPECT_EQ(result.out,
            "3 nodes, 1 roots\nstatus 0, sum 5\nanother shape: 910, last error 910\n"
            "3 nodes, 1 roots\nstatus 0, sum 8\n");
  const bool editable = GetParam() == "hip6";
  EXPECT_EQ(Contains(result.err, "since that needs HIP 6.3"), !editable);
  const Json finding = OnlyFinding("fault");
  EXPECT_EQ(finding["certain"], editable);
  EXPECT_THAT(finding["suspects"][0]["site"]["summary"], StartsWith(SiteOf("graphs.cu", "set")));
}

TEST_P(RocmGraphs, MarkersNeitherBlockTheLaunchNorSpoilTheNextInstance) {
  EXPECT_EQ(Replay("gated", true).out, "status 0, sum 6\n");
  EXPECT_THAT(SuspectsOf(OnlyFinding("fault")), ElementsAre("scale"));
}

// On a stand-in for HIP 7, beneath which a copy faults.
class Rocm7 : public Guarded {
 protected:
  Result Fault(int core_limit, const Environment& environment) {
    constexpr char kScript[] = R"(
import ctypes, resource, sys
hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
resource.setrlimit(resource.RLIMIT_CORE, (int(sys.argv[2]), hard))
hip = ctypes.CDLL(sys.argv[1])
hip.hipInit(0)
print(hip.hipMemcpyDtoD(ctypes.c_void_p(8), ctypes.c_void_p(8), ctypes.c_size_t(1)))
)";
    return Run(
        {"python3", "-c", kScript, BuildPath("tests/preload/rocm/libhip7.so"), Cat(core_limit)},
        environment);
  }
};

TEST_F(Rocm7, ReturnsItsOwnErrorAfterOurVerdict) {
  for (const Environment& environment : {Environment(), kError}) {
    const Result result = Fault(0, environment);
    EXPECT_EQ(result.out, "700\n");
    EXPECT_EQ(Occurrences(result.err, "gpuguard: "), 1);
    EXPECT_THAT(result.err, HasSubstr("a null pointer"));
    EXPECT_THAT(result.err, HasSubstr("ROCm returns an error from every call"));
  }
}

// A limit of 1 byte is not 0, and yet leaves no file.
TEST_F(Rocm7, WhatPreventsItsErrorIsSaidAtTheStartAndInTheVerdict) {
  const Result result = Fault(1, kError);
  EXPECT_EQ(result.status, kAborted);
  EXPECT_THAT(result.err, StartsWith("gpuguard: GPUGUARD_HIP_FAULT=error will have no effect"));
  EXPECT_EQ(Occurrences(result.err, "the core-file limit is not 0"), 2);
  EXPECT_THAT(Fault(0, {{"HIP_SKIP_ABORT_ON_GPU_ERROR", "0"}}).err,
              HasSubstr("ROCm aborts because HIP_SKIP_ABORT_ON_GPU_ERROR is off"));
}

}  // namespace
}  // namespace gpuguard::test

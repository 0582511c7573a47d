// The ledger: who holds memory, what keeps growing, and what an allocation failure then says.

#include <csignal>
#include <sstream>

#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr char kSource[] = "holds_memory.cu";

// The bytes in each place of one process; those of a GPU under "gpu N".
Json BytesByPlace(const Json& process) {
  std::map<std::string, uint64_t> bytes;
  for (const Json& place : process["places"]) {
    const std::string name = place["place"];
    bytes[name == "gpu" ? "gpu " + place["device"].dump() : name] += place["bytes"].get<uint64_t>();
  }
  return bytes;
}

class Memory : public Guarded {
 protected:
  Result Hold(const std::string& mode, const std::string& build = "cuda") {
    return Run({Scenario("holds_memory_" + build), mode}, {}, {"--memory", "1G", "--instant"});
  }
  Json Ledger() const { return Json::parse(Cli({"memory", "--json"}).out)["processes"].back(); }
};

class MemoryOn : public Memory, public testing::WithParamInterface<std::string> {};
INSTANTIATE_TEST_SUITE_P(Vendors, MemoryOn, testing::ValuesIn(Builds()),
                         [](const auto& test) { return test.param; });

TEST_P(MemoryOn, IsShownByDeviceLibraryAndSite) {
  const Result result = Hold("kinds", GetParam());
  ASSERT_EQ(result.status, 0) << result.out << result.err;
  const Json ledger = Ledger();
  EXPECT_EQ(BytesByPlace(ledger),
            Json({{"gpu 0", 4 * kMiB}, {"gpu 1", 7 * kMiB}, {"pinned", 5 * kMiB}}));
  const Json& gpu = ledger["places"][0];
  EXPECT_EQ(gpu["peak_bytes"], 8 * kMiB);
  EXPECT_THAT(gpu["libraries"][0]["library"], HasSubstr("/holds_memory_"));
  EXPECT_THAT(gpu["sites"][0]["site"]["summary"], StartsWith(SiteOf(kSource, "device")));
  EXPECT_EQ(gpu["sites"][1]["memory"], "pool");

  const Result text = Cli({"memory"});
  EXPECT_EQ(text.status, 0);
  EXPECT_THAT(text.out, HasSubstr("GPU 0: 4 MiB in 2 blocks; peak 8 MiB"));
  EXPECT_THAT(text.out, testing::ContainsRegex("3 MiB [^\n]* " + SiteOf(kSource, "device")));
}

TEST_P(MemoryOn, AFailureGivesFreeAndTotalAndKeepsTheLastError) {
  const Result result = Hold("fails", GetParam());
  EXPECT_EQ(result.out, "status 2, last error 2, then 0\n");
  EXPECT_THAT(result.err, HasSubstr(" free of 1 GiB"));
  const Json oom = OnlyFinding("oom");
  EXPECT_EQ(oom["held_bytes"], 400 * kMiB);
  EXPECT_EQ(oom["free_bytes"].get<uint64_t>() + oom["unattributed_bytes"].get<uint64_t>(),
            624 * kMiB);
  EXPECT_EQ(oom["disguised_by"], nullptr);
}

TEST_F(Memory, CublasFailingToStartIsOutOfMemory) {
  const Result result = Hold("cublas");
  EXPECT_EQ(result.out, "cublasCreate 3\n");
  for (const std::string& part :
       Names{"This is out of memory, though cuBLAS may report it as CUBLAS_STATUS_ALLOC_FAILED",
             "called at    " + SiteOf(kSource, "cublas"), "The GPU had 4 MiB free of 1 GiB",
             "1000 MiB in 250 blocks from " + SiteOf(kSource, "pool"),
             "By library: holds_memory_cuda 1000 MiB", "Not attributed: 20 MiB"}) {
    EXPECT_THAT(result.err, HasSubstr(part));
  }
  EXPECT_EQ(OnlyFinding("oom")["disguised_by"], "cuBLAS");
}

TEST_F(Memory, ACallThatIsNoAllocationCanRunOutToo) {
  EXPECT_EQ(Hold("node").out, "node 2\n");
  const Json oom = OnlyFinding("oom");
  EXPECT_EQ(oom["api"], "cudaGraphAddMemAllocNode");
  EXPECT_EQ(oom["outcome"], "no-allocation");
  EXPECT_EQ(oom["free_bytes"], 624 * kMiB);
}

TEST_F(Memory, TheLastReleaseOfAPrimaryContextFreesItsBlocks) {
  for (const auto& [releases, held] : {std::pair("1", 4096), std::pair("2", 0)}) {
    const Result result =
        Run({"python3", SourcePath("tests/preload/scenarios/releases_context.py"), releases});
    ASSERT_EQ(result.status, 0) << result.err;
    EXPECT_EQ(BytesByPlace(Ledger())["gpu 0"], held);
  }
}

TEST_F(Memory, ASiteThatKeepsGrowingIsALeak) {
  for (const auto& [mode, blocks] :
       {std::pair{"leak", 200}, {"leak-then-resets", 200}, {"seldom-leaks", 20}}) {
    EXPECT_EQ(Hold(mode).err, "") << mode;
    const Json leak = OnlyFinding("leak");
    EXPECT_EQ(leak["bytes"], blocks * kMiB) << mode;
    EXPECT_EQ(leak["certain"], false);
    EXPECT_THAT(leak["site"]["summary"], StartsWith(SiteOf(kSource, "result")));
  }
}

TEST_F(Memory, WhatIsHeldUntilExitOrGivenBackIsNoLeak) {
  for (const char* mode : {"pool", "pool-alone", "warms-up", "collects"}) {
    EXPECT_EQ(Hold(mode).status, 0) << mode;
    EXPECT_THAT(Findings(), IsEmpty()) << mode;
  }
}

TEST_F(Memory, AFailureNamesTheLeakThatLedToIt) {
  EXPECT_THAT(Hold("leak-then-fails").err,
              testing::ContainsRegex(SiteOf(kSource, "result") + "[^\n]*keeps growing"));
  const Json findings = Findings();
  ASSERT_EQ(findings.size(), 2);
  EXPECT_EQ(findings[0]["kind"], "oom");
  EXPECT_EQ(findings[1]["kind"], "leak");
}

TEST_F(Memory, GrowthShowsWhileTheProcessRuns) {
  const Process process(Simulated({Scenario("holds_memory_cuda"), "leak-then-waits"}), Preloaded());
  ASSERT_TRUE(process.WaitForOutput("waiting"));
  const Json ledger = Ledger();
  EXPECT_EQ(ledger["state"], "running");
  const Json& sites = ledger["places"][0]["sites"];
  EXPECT_EQ(sites[0]["growing"], true);
  EXPECT_EQ(sites[1]["growing"], false);
  const std::vector<uint64_t> history = sites[0]["history"];
  EXPECT_EQ(history.size(), ledger["history_times"].size());
  EXPECT_TRUE(std::ranges::is_sorted(history));
  EXPECT_LT(history.front(), 10 * kMiB);
  EXPECT_GT(history.back(), 190 * kMiB);
  EXPECT_THAT(Cli({"memory"}).out, HasSubstr("and has not stopped"));
}

TEST_F(Memory, MappingsThatAreOpenedAndNeverClosedAreALeak) {
  ASSERT_EQ(Run({Scenario("shares_memory"), "60"}).status, 0);
  EXPECT_EQ(Cli({"report"}).status, 0);

  ASSERT_EQ(Run({Scenario("shares_memory"), "60", "keeps"}).status, 0);
  const Json ledger = Ledger();
  EXPECT_EQ(BytesByPlace(ledger), Json({{"imported", 60 * 4096}}));
  ASSERT_EQ(ledger["leaks"].size(), 1);
  EXPECT_EQ(ledger["leaks"][0]["memory"], "ipc");
  const Result report = Cli({"report"});
  EXPECT_EQ(report.status, 1);
  EXPECT_EQ(Occurrences(report.out, "likely leak"), 1);
  EXPECT_THAT(report.out, HasSubstr("opened at    " + SiteOf("shares_memory.cpp", "open")));
}

void ExpectAgreement(const Json& ledger, const Json& simulator) {
  EXPECT_EQ(BytesByPlace(ledger), simulator);
  EXPECT_THAT(ledger["notices"], IsEmpty());
  for (const Json& place : ledger["places"]) {
    EXPECT_GE(place["peak_bytes"], place["bytes"]);
    for (const char* parts : {"sites", "libraries"}) {
      uint64_t sum = 0;
      for (const Json& part : place[parts]) {
        if (part.value("memory", "") != "graph-scratch") sum += part["bytes"].get<uint64_t>();
      }
      EXPECT_EQ(sum, place["bytes"]) << parts << " of " << place["place"];
    }
  }
}

TEST_F(Memory, AgreesWithTheSimulatorAfterTheRingWrapsAndAfterAKill) {
  for (const char* seed : {"1", "2", "3", "4"}) {
    SCOPED_TRACE(seed);
    const Result result =
        Run({Scenario("random_allocations"), seed, BuildPath("gpuguard") + " memory --json"},
            {{"GPUGUARD_LOG_SIZE", "2M"}});
    ASSERT_EQ(result.status, 128 + SIGKILL) << result.err;
    std::istringstream documents(result.out + Cli({"memory", "--json"}).out);
    for (const char* state : {"running", "running", "running", "vanished"}) {
      Json simulator;
      Json ours;
      documents >> simulator >> ours;
      EXPECT_EQ(ours["processes"].back()["state"], state);
      ExpectAgreement(ours["processes"].back(), simulator);
    }
  }
  const Json report = ProcessReport();
  EXPECT_GT(report["calls"], 2 * report["calls_in_log"].get<uint64_t>());
}

}  // namespace
}  // namespace gpuguard::test

// What each mode adds to the launch of the smallest kernel, which is its worst case.

#include <algorithm>

#include "base/clock.h"
#include "cli/selftest/check.h"
#include "cli/selftest/gpu.h"

namespace gpuguard::selftest {
namespace {

// Few enough to fit into a stream's queue, with their markers.
constexpr uint32_t kBatch = 100;
constexpr size_t kFewestBatches = 5;
constexpr uint64_t kMeasuringNs = 200'000'000;

Cost TimeBatch(const Gpu& gpu) {
  const uint64_t start = Now(CLOCK_MONOTONIC);
  for (uint32_t i = 1; i <= kBatch; ++i) gpu.Store(gpu.stream(), gpu.word(), i);
  const uint64_t submitted = Now(CLOCK_MONOTONIC);
  gpu.sync_stream(gpu.stream());
  return {(submitted - start) / kBatch, (Now(CLOCK_MONOTONIC) - start) / kBatch};
}

uint64_t Median(std::vector<Cost>& costs, uint64_t Cost::*field) {
  std::ranges::sort(costs, {}, field);
  return costs[costs.size() / 2].*field;
}

void TimeLaunches(const Job& job) {
  const Gpu gpu(job);
  TimeBatch(gpu);
  std::vector<Cost> costs;
  const uint64_t end = Now(CLOCK_MONOTONIC) + kMeasuringNs;
  while (costs.size() < kFewestBatches || Now(CLOCK_MONOTONIC) < end) {
    costs.push_back(TimeBatch(gpu));
  }
  gpu.ExpectWord(gpu.word(), kBatch);
  Note("launches", Cat(costs.size() * kBatch));
  Note("call", Cat(Median(costs, &Cost::call)));
  Note("total", Cat(Median(costs, &Cost::total)));
}

Cost CostIn(const Evidence& run) {
  return {std::stoull(run.Noted("call")), std::stoull(run.Noted("total"))};
}

// A mode that gave up costs nothing, and that figure must not be shown.
Judgement JudgeCost(std::span<const Evidence> runs) {
  const Json report = runs[1].ReadReport();
  ExpectNoFinding(report);
  SkipIfNoDumpIsArmed(report);
  if (report.at("calls").get<uint64_t>() < std::stoull(runs[1].Noted("launches")))
    Fail("not every launch was recorded");
  for (const std::string& notice : Fields(report.at("notices"), "")) {
    if (ContainsAny(notice, {"markers are off", "sync mode"})) GiveUp(notice);
  }
  return {.bare = CostIn(runs[0]), .guarded = CostIn(runs[1])};
}

// Each has a bare run of its own just before it, since a GPU's clocks drift.
Check CostOf(std::string_view name, std::string_view claim, std::vector<std::string> settings,
             std::optional<Vendor> only = {}) {
  return {.name = name,
          .claim = claim,
          .runs = {Bare(TimeLaunches), Guarded(TimeLaunches, std::move(settings))},
          .judge = JudgeCost,
          .only = only};
}

}  // namespace

std::vector<Check> CostChecks() {
  return {CostOf("cost-recording", "What recording adds to a launch", {}),
          CostOf("cost-markers", "What markers add", {"GPUGUARD_MARKERS=1"}),
          CostOf("cost-sync", "What sync mode adds", {"GPUGUARD_SYNC=1"}),
          CostOf("cost-coredump", "What an armed core dump adds", {"GPUGUARD_COREDUMP=1"},
                 Vendor::kCuda)};
}

}  // namespace gpuguard::selftest

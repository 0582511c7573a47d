// Allocations that fail, and the checks of GPUGUARD_CHECK.

#include "base/status.h"
#include "cli/selftest/check.h"
#include "cli/selftest/failed_allocation.h"
#include "cli/selftest/gpu.h"

namespace gpuguard::selftest {
namespace {

constexpr unsigned kAttachGlobal = 1;
constexpr size_t kSmallBlock = 400;

void CatchFailure(const Job& job, size_t bytes) {
  const Gpu gpu(job);
  ExpectException(job, bytes, gpu.allocate, gpu.last_error);
  gpu.ShowThatItWorks();
}

void CatchInjectedFailure(const Job& job) { CatchFailure(job, kInjectedBytes); }

void CatchRealFailure(const Job& job) {
  if (const auto bytes = SafeOversize(job)) CatchFailure(job, *bytes);
}

Judgement JudgeException(std::span<const Evidence> runs) {
  for (const Evidence& run : runs) {
    // It has told why it asked for nothing.
    if (!run.Noted(kDetail).empty()) continue;
    const std::string outcome = Field(OnlyFinding(run.ReadReport(), "oom"), "/outcome");
    if (outcome != "thrown") Fail("the report gives the outcome as ", outcome);
  }
  return {};
}

void ExpectRefusal(const Gpu& gpu, const char* function, size_t bytes, int status) {
  if (status == kOutOfMemory) return;
  Fail(function, " gave ", ErrorName(gpu.vendor, status), " for an impossible size, ",
       HumanBytes(bytes));
}

void AskPastTheLimit(const Job& job) {
  const Gpu gpu(job);
  Address block = 0;
  ExpectRefusal(gpu, gpu.allocate.name(), kInjectedBytes, gpu.allocate.Try(&block, kInjectedBytes));
  // Not every GPU has these two kinds.
  if (Address small = 0; gpu.allocate_managed.Try(&small, kSmallBlock, kAttachGlobal) == 0) {
    ExpectRefusal(gpu, gpu.allocate_managed.name(), kInjectedBytes,
                  gpu.allocate_managed.Try(&block, kInjectedBytes, kAttachGlobal));
  }
  if (Address small = 0; gpu.allocate_from_pool &&
                         gpu.allocate_from_pool.Try(&small, kSmallBlock, gpu.stream()) == 0) {
    const int status = gpu.allocate_from_pool.Try(&block, kInjectedBytes, gpu.stream());
    // HIP 5.2's pools refuse with a null pointer, which gpuguard knows.
    if (!gpu.hip() || status != 0 || block != 0) {
      ExpectRefusal(gpu, gpu.allocate_from_pool.name(), kInjectedBytes, status);
    }
  }
  gpu.ShowThatItWorks();
}

void AskForMoreThanTheGpuHas(const Job& job) {
  const auto bytes = SafeOversize(job);
  if (!bytes) return;
  const Gpu gpu(job);
  Address block = 0;
  ExpectRefusal(gpu, gpu.allocate.name(), *bytes, gpu.allocate.Try(&block, *bytes));
  gpu.ShowThatItWorks();
}

void PassPointers(const Job& job) {
  const Gpu gpu(job);
  gpu.NeedKernelQueries();
  // gpuguard has not seen the variable being made, and has to ask the vendor about it.
  Address variable = 0;
  size_t bytes = 0;
  gpu.get_variable(&variable, &bytes, gpu.module(), "selftest_variable");
  for (const Address good : {gpu.AllocatePinned(kSmallBlock).device, variable}) {
    const int status = gpu.TryLaunch(kStore, gpu.stream(), good, uint32_t{7});
    if (status == kInvalidValue) Fail("a launch with a good pointer was refused");
    gpu.launch.Require(status);
  }
  gpu.ExpectWord(variable, 7);

  // Large enough to share its pages with nothing.
  const Address freed = gpu.Allocate(8 << 20);
  gpu.release(freed);
  // Captured, so that it does not run, and fault, if it is let through.
  gpu.begin_capture(gpu.stream(), kCaptureModeRelaxed);
  if (gpu.TryLaunch(kStore, gpu.stream(), freed, uint32_t{7}) != kInvalidValue) {
    Fail("a launch with a freed pointer was not refused");
  }
  Address graph = 0;
  gpu.end_capture(gpu.stream(), &graph);
  gpu.ShowThatItWorks();
}

Judgement JudgePointers(std::span<const Evidence> runs) {
  const Json report = runs[0].ReadReport();
  const std::string problem = Field(OnlyFinding(report, "bad-argument"), "/problem");
  if (problem != "freed") Fail("a freed pointer was called ", problem);
  for (const std::string& notice : Fields(report.at("notices"), "")) {
    if (Contains(notice, kStore.name)) Fail("a good pointer was doubted: ", notice);
  }
  return {};
}

void WritePastBlock(const Job& job) {
  const Gpu gpu(job);
  const Address block = gpu.Allocate(kSmallBlock);
  gpu.ExpectWord(block, UINT32_MAX);
  gpu.Store(gpu.stream(), block + kSmallBlock + sizeof(uint32_t), 0x01020304);
  gpu.sync_stream(gpu.stream());
  gpu.release(block);
}

Judgement JudgeOverrun(std::span<const Evidence> runs) {
  const Json overrun = OnlyFinding(runs[0].ReadReport(), "overrun");
  const std::string found =
      Cat(Field(overrun, "/first_byte"), " to ", Field(overrun, "/last_byte"));
  const std::string due = Cat(kSmallBlock + 4, " to ", kSmallBlock + 7);
  if (found != due) Fail("bytes ", due, " were written, but the report says ", found);
  return {};
}

}  // namespace

std::vector<Check> MemoryChecks() {
  return {
      {.name = "exception",
       .claim = "A failed allocation throws, and the context lives",
       .runs = {Guarded(CatchInjectedFailure, {kInjection}), Guarded(CatchRealFailure)},
       .judge = JudgeException},
      {.name = "huge-allocation",
       .claim = "Too large a request gives error 2, and harms nothing",
       .runs = {Guarded(AskPastTheLimit, {kInjection, "GPUGUARD_OOM=return"}),
                Bare(AskForMoreThanTheGpuHas)}},
      {.name = "redzones",
       .claim = "New blocks are poisoned, and an overrun is found",
       .runs = {Guarded(WritePastBlock, {"GPUGUARD_CHECK=redzones,poison"})},
       .judge = JudgeOverrun},
      {.name = "pointers",
       .claim = "A freed pointer is refused, and good ones pass",
       .runs = {Guarded(PassPointers, {"GPUGUARD_CHECK=args"})},
       .judge = JudgePointers},
  };
}

}  // namespace gpuguard::selftest

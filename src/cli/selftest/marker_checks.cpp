// What markers rest on, on the vendor's library alone, and then the markers themselves.

#include <csignal>

#include "base/clock.h"
#include "cli/selftest/check.h"
#include "cli/selftest/gate.h"
#include "log/shared_memory.h"

namespace gpuguard::selftest {
namespace {

// The shared page's words.
constexpr size_t kAhead = 0;
constexpr size_t kBehind = 1;
constexpr uint32_t kLanded = 0x600d;

void NeedStreamWrites(const Gpu& gpu) {
  if (!gpu.write_value) Skip("markers need a driver for CUDA 11.7");
}

uint32_t WordOn(const Gpu::Pinned& page, size_t word) {
  return log::Acquire(static_cast<uint32_t*>(page.host)[word]);
}

void WriteMarker(const Gpu& gpu, const Gpu::Pinned& page, size_t word, uint32_t value) {
  gpu.write_value(gpu.stream(), page.device + word * sizeof value, value, 0);
}

void WriteAroundKernel(const Job& job) {
  const Gpu gpu(job);
  NeedStreamWrites(gpu);
  const Gate gate(gpu);
  const Gpu::Pinned page = gpu.PinSharedPage();
  WriteMarker(gpu, page, kAhead, kLanded);
  gate.Hold(gpu.stream());
  // A marker that is missing clears the work behind it.
  for (const Deadline deadline(500'000'000); WordOn(page, kAhead) != kLanded;) {
    if (!deadline.Pause()) Fail("a marker did not show while the kernel behind it was running");
  }
  WriteMarker(gpu, page, kBehind, kLanded);
  for (const Deadline deadline(50'000'000); deadline.Pause();) {
    gpu.query_stream.Try(gpu.stream());
    if (WordOn(page, kBehind) != 0 && !gate.HasEnded()) Fail("a marker overtook a running kernel");
  }
  gate.Open();
  gpu.sync_stream(gpu.stream());
  if (WordOn(page, kBehind) != kLanded) Fail("a marker did not show once its stream was idle");
}

void WriteAroundFault(const Job& job) {
  const Gpu gpu(job);
  NeedStreamWrites(gpu);
  const Gate gate(gpu);
  const Gpu::Pinned page = gpu.PinSharedPage();
  // Without this, a marker that never works would pass for one that was held back.
  WriteMarker(gpu, page, kBehind, kLanded);
  gpu.sync_stream(gpu.stream());
  if (WordOn(page, kBehind) != kLanded) GiveUp("markers do not land even without a fault");
  log::Publish(static_cast<uint32_t*>(page.host)[kBehind], 0);

  gate.Hold(gpu.stream());
  WriteMarker(gpu, page, kAhead, kLanded);
  gpu.launch.Require(gpu.TryCrash(kBadAddress));
  WriteMarker(gpu, page, kBehind, kLanded);
  Note(kArmed);
  gate.Open();
  const int status = gpu.sync_stream.Try(gpu.stream());
  // Whatever the wait says, the markers are judged first.
  Note("ahead", Cat(WordOn(page, kAhead)));
  if (WordOn(page, kBehind) == 0) gpu.ExpectFault(gpu.sync_stream.name(), status);
}

// The shared page is read once the process has gone, so a marker that lands late is seen too.
Judgement JudgeMarkerBehind(std::span<const Evidence> runs) {
  if (runs[0].shared[kBehind] != 0) Fail("a marker landed behind the kernel that faulted");
  return {};
}

Judgement JudgeMarkerAhead(std::span<const Evidence> runs) {
  if (!runs[0].aborted && runs[0].Noted("ahead") != Cat(kLanded)) {
    Fail("after the fault, the process could not read the marker ahead of it");
  }
  if (runs[0].shared[kAhead] != kLanded) Fail("the marker ahead of the fault was lost");
  return {};
}

// All is queued before anything runs, so only markers can tell the kernels apart.
template <const Kernel& kCulprit>
void FaultInQueue(const Job& job) {
  const Gpu gpu(job);
  NeedStreamWrites(gpu);
  const Gate gate(gpu);
  gate.Hold(gpu.stream());
  gpu.Store(gpu.stream(), gpu.word(), 1);
  gpu.launch.Require(&kCulprit == &kTrap ? gpu.TryLaunch(kTrap, gpu.stream(), uint32_t{1})
                                         : gpu.TryCrash(kBadAddress));
  gpu.Store(gpu.stream(), gpu.word(), 2);
  Note(kArmed);
  gate.Open();
  gpu.AwaitFault();
}

template <const Kernel& kCulprit>
Judgement JudgeMarkers(std::span<const Evidence> runs) {
  runs[0].ExpectCulprit(kCulprit.name);
  return {};
}

// No wait has proved the first kernel finished, and the last cannot have begun.
void DieWhileHeld(const Job& job) {
  const Gpu gpu(job);
  NeedStreamWrites(gpu);
  const Gate gate(gpu);
  gpu.Store(gpu.stream(), gpu.word(), 1);
  gate.Hold(gpu.stream());
  gpu.launch.Require(gpu.TryCrash(gpu.word()));
  Note(kArmed);
  raise(SIGKILL);
}

Judgement JudgeDeath(std::span<const Evidence> runs) {
  const std::string suspects = SuspectsOf(OnlyFinding(runs[0].ReadReport(), "unfinished"));
  if (suspects != kHold.name) Fail(kHold.name, " was running, but the report names ", suspects);
  return {};
}

}  // namespace

std::vector<Check> MarkerChecks() {
  const std::vector<std::string> markers = {"GPUGUARD_MARKERS=1"};
  return {
      {.name = "marker-writes",
       .claim = "Streams write into pinned shared memory, in order",
       .runs = {Bare(WriteAroundKernel)}},
      {.name = "marker-behind-fault",
       .claim = "No marker lands behind a kernel that faults",
       .runs = {Bare(WriteAroundFault)},
       .judge = JudgeMarkerBehind,
       .ending = Ending::kFault},
      {.name = "marker-after-fault",
       .claim = "Marker memory can be read after a fault",
       .runs = {Bare(WriteAroundFault)},
       .judge = JudgeMarkerAhead,
       .ending = Ending::kFault},
      {.name = "markers",
       .claim = "Markers name the kernel behind a bad access",
       .runs = {Guarded(FaultInQueue<kCrash>, markers)},
       .judge = JudgeMarkers<kCrash>,
       .ending = Ending::kFault},
      {.name = "markers-trap",
       .claim = "Markers name the kernel behind a trap",
       .runs = {Guarded(FaultInQueue<kTrap>, markers)},
       .judge = JudgeMarkers<kTrap>,
       .ending = Ending::kFault},
      {.name = "markers-killed",
       .claim = "After SIGKILL, markers name the running kernel",
       .runs = {Guarded(DieWhileHeld, markers)},
       .judge = JudgeDeath,
       .ending = Ending::kKilled},
  };
}

}  // namespace gpuguard::selftest

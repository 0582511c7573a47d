// The proofs of docs/internals/architecture.md, on the vendor's library alone.

#include <chrono>
#include <thread>

#include "cli/selftest/check.h"
#include "cli/selftest/gate.h"

namespace gpuguard::selftest {
namespace {

// Far longer than a call takes that does not wait.
constexpr std::chrono::milliseconds kHoldTime{50};

void ExpectToWait(const Gpu& gpu, const Gate& gate, Address held, std::string_view what,
                  const std::function<void()>& wait) {
  gate.Hold(held);
  const std::jthread opener([&] {
    std::this_thread::sleep_for(kHoldTime);
    gate.Open();
  });
  wait();
  if (!gate.HasEnded()) Fail(what, " did not wait for a kernel that was still running");
  gpu.sync_device();
}

struct Wait {
  const char* function;
  std::function<int()> call;
};

// Every way to learn that the work on the GPU's stream has finished.
std::vector<Wait> WaitsOn(const Gpu& gpu) {
  const Address event = gpu.NewEvent();
  const auto record = [&gpu, event] {
    gpu.AllowFault(gpu.record_event.name(), gpu.record_event.Try(event, gpu.stream()));
  };
  return {
      {gpu.query_stream.name(),
       [&gpu] { return Gpu::Poll([&] { return gpu.query_stream.Try(gpu.stream()); }); }},
      {gpu.query_event.name(),
       [&gpu, event, record] {
         record();
         return Gpu::Poll([&] { return gpu.query_event.Try(event); });
       }},
      {gpu.sync_device.name(), [&gpu] { return gpu.sync_device.Try(); }},
      {gpu.sync_event.name(),
       [&gpu, event, record] {
         record();
         return gpu.sync_event.Try(event);
       }},
      {gpu.sync_stream.name(), [&gpu] { return gpu.sync_stream.Try(gpu.stream()); }},
  };
}

void WaitInEveryWay(const Job& job) {
  const Gpu gpu(job);
  const Gate gate(gpu);
  for (const Wait& wait : WaitsOn(gpu)) {
    ExpectToWait(gpu, gate, gpu.stream(), wait.function,
                 [&] { RequireSuccess(gpu.vendor, wait.function, wait.call()); });
  }
}

// Only the first wait after a fault can tell anything, so each run tries one.
void WaitForFault(const Job& job) {
  const Gpu gpu(job);
  const Wait wait = WaitsOn(gpu).at(job.run);
  gpu.WarmUp();
  Note(kArmed);
  gpu.AllowFault(gpu.launch.name(), gpu.TryCrash(kBadAddress));
  gpu.ExpectFault(wait.function, wait.call());
}

void CrossStreams(const Job& job) {
  const Gpu gpu(job);
  const Gate gate(gpu);
  const Address blocking = gpu.NewStream(0);
  const Address other = gpu.NewStream();
  const Address event = gpu.NewEvent();
  const auto work_on = [&](Address stream) {
    gpu.Store(stream, gpu.word(), 1);
    gpu.sync_stream(stream);
  };
  // HIP makes a stream's queue at its first use, which could outlast the hold.
  for (const Address stream : {kLegacy, blocking, other}) work_on(stream);

  ExpectToWait(gpu, gate, gpu.stream(), "work behind another stream's event", [&] {
    gpu.record_event(event, gpu.stream());
    gpu.wait_for_event(other, event, 0);
    work_on(other);
  });
  ExpectToWait(gpu, gate, blocking, "work on the legacy stream", [&] { work_on(kLegacy); });
  ExpectToWait(gpu, gate, kLegacy, "work on a blocking stream", [&] { work_on(blocking); });
}

void CopyBehindKernel(const Job& job) {
  // The least that gpuguard takes for blocking on the way to the GPU.
  constexpr size_t kBytes = (64 << 10) + 1;
  const Gpu gpu(job);
  const Gate gate(gpu);
  const Address block = gpu.Allocate(kBytes);
  std::vector<char> pageable(kBytes);
  void* pinned = gpu.AllocatePinned(kBytes).host;
  for (void* host : {static_cast<void*>(pageable.data()), pinned}) {
    const char* kind = host == pinned ? "pinned" : "pageable";
    gpu.copy_to_device(block, host, kBytes);
    gpu.copy_to_host(host, block, 1);
    ExpectToWait(gpu, gate, kLegacy, Cat("a copy to ", kind, " memory"),
                 [&] { gpu.copy_to_host(host, block, 1); });
    ExpectToWait(gpu, gate, kLegacy, Cat("a copy of over 64 KiB from ", kind, " memory"),
                 [&] { gpu.copy_to_device(block, host, kBytes); });
  }
}

}  // namespace

std::vector<Check> OrderChecks() {
  return {
      {.name = "waits",
       .claim = "Syncs and queries succeed only once work has ended",
       .runs = {Bare(WaitInEveryWay)}},
      {.name = "stream-order",
       .claim = "Events and the legacy stream hold work back",
       .runs = {Bare(CrossStreams)}},
      {.name = "copies",
       .claim = "The copies that count as proof do wait",
       .runs = {Bare(CopyBehindKernel)}},
      // The checks of verdicts try the fifth way.
      {.name = "waits-at-fault",
       .claim = "No sync or query succeeds behind a fault",
       .runs = std::vector(4, Bare(WaitForFault)),
       .ending = Ending::kFault},
  };
}

}  // namespace gpuguard::selftest

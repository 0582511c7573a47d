// The route through NVIDIA's own runtime, which no test without a GPU can take to its end.

#include "base/status.h"
#include "cli/selftest/check.h"
#include "cli/selftest/failed_allocation.h"
#include "cli/selftest/gpu.h"
#include "cli/selftest/kernel_text.h"

namespace gpuguard::selftest {
namespace {

using Lookup = void* (Library::*)(const char*) const;

struct Runtime {
  Library library;
  Lookup lookup;

#define CALL(ours, name, parameters) \
  Function<int parameters> ours{Vendor::kCuda, name, (library.*lookup)(name)};
#include "cli/selftest/runtime_calls.inc"
#undef CALL
};

// The first that the driver is not too old for.
Runtime LoadRuntime(const Job& job, Lookup lookup) {
  constexpr int kInsufficientDriver = 35;
  const bool chosen = !job.cudart.empty();
  std::string reason = "no libcudart was found; name one with --cudart";
  for (const std::string& file : chosen ? std::vector{job.cudart} : PlacesOfCudaRuntime()) {
    std::string why_not;
    const auto library = Library::Open(file, why_not);
    if (!library && chosen) GiveUp(why_not);
    if (!library) continue;
    const Runtime runtime{*library, lookup};
    if (!runtime.set_device) GiveUp(file, " is no CUDA runtime of version 11 to 13");
    const int status = runtime.set_device.Try(job.device);
    if (status == kInsufficientDriver) {
      reason = Cat("the driver is too old for ", library->path());
      continue;
    }
    runtime.set_device.Require(status);
    return runtime;
  }
  throw Stop(chosen ? Outcome::kNotRun : Outcome::kSkipped, reason);
}

void Work(const Runtime& runtime) {
  Address block = 0;
  uint32_t value = 7;
  uint32_t due = 0x01010101;
  // Before CUDA 12, this is what makes the context.
  runtime.release(0);
  runtime.allocate(&block, 1 << 20);
  runtime.set(block, 1, sizeof value);
  // Older runtimes take kernels only in nvcc's undocumented form.
  if (runtime.load_library) {
    Address library = 0;
    Address kernel = 0;
    std::array<void*, 2> arguments = {&block, &value};
    runtime.load_library(&library, kPtx, nullptr, nullptr, 0, nullptr, nullptr, 0);
    runtime.get_kernel(&kernel, library, kStore.symbol);
    runtime.launch(kernel, {1, 1, 1}, {1, 1, 1}, arguments.data(), 0, kLegacy);
    due = value;
    Note("launched", "1");
  }
  runtime.sync_device();
  runtime.copy(&value, block, sizeof value, kDeviceToHost);
  if (value != due) Fail("the result was ", value, ", not ", due);
  runtime.release(block);
  runtime.last_error();
  Note(kDetail, Cat(runtime.library.path(),
                    runtime.load_library ? "" : "; no launch was tried, which needs CUDA 12.8"));
}

void WorkWithoutGpuguard(const Job& job) {
  try {
    Work(LoadRuntime(job, &Library::Find));
  } catch (const Stop& stop) {
    if (stop.outcome() != Outcome::kFailed) throw;
    GiveUp("the runtime fails without gpuguard too: ", stop.what());
  }
}

void WorkThroughHooks(const Job& job) {
  const Runtime runtime = LoadRuntime(job, &Library::Find);
  Work(runtime);
  ExpectException(job, kInjectedBytes, runtime.allocate, runtime.last_error);
}

// Only a real failure leaves a last error in the runtime itself.
void RunOutThroughHooks(const Job& job) {
  const auto bytes = SafeOversize(job);
  if (!bytes) return;
  const Runtime runtime = LoadRuntime(job, &Library::Find);
  ExpectException(job, *bytes, runtime.allocate, runtime.last_error);
}

// A static runtime is the same code with no hook in front of it.
void WorkPastHooks(const Job& job) { Work(LoadRuntime(job, &Library::FindUnhooked)); }

void ExpectWork(const Evidence& run, bool by_runtime) {
  const Json all = run.ReadEvents();
  const bool launched = !run.Noted("launched").empty();
  if (KernelsLaunched(all).size() > 1) Fail("a launch was recorded twice");
  Json events = Json::array();
  for (const Json& event : all) {
    if (Field(event, "/api").starts_with("cuda") == by_runtime) events.push_back(event);
  }
  std::vector<std::string_view> kinds = {"alloc", "set", "launch", "sync", "copy", "free"};
  if (!launched) std::erase(kinds, "launch");
  ExpectEvents(events, kinds, run.job.device);
  if (launched && KernelsLaunched(events).at(0) != kStore.name) {
    Fail("the launch was recorded without its kernel's name");
  }
}

Judgement JudgeSharedRuntime(std::span<const Evidence> runs) {
  ExpectWork(runs[1], true);
  OnlyFinding(runs[1].ReadReport(), "oom");
  const std::string left_out = runs[2].Noted(kDetail);
  return {Cat(runs[1].Noted(kDetail), left_out.empty() ? "" : "; ", left_out)};
}

Judgement JudgeStaticRuntime(std::span<const Evidence> runs) {
  ExpectWork(runs[1], false);
  ExpectNoFinding(runs[1].ReadReport());
  return {};
}

}  // namespace

std::vector<Check> RuntimeChecks() {
  return {
      {.name = "runtime",
       .claim = "libcudart works, is recorded, and can throw",
       .runs = {Bare(WorkWithoutGpuguard), Guarded(WorkThroughHooks, {kInjection}),
                Guarded(RunOutThroughHooks)},
       .judge = JudgeSharedRuntime,
       .only = Vendor::kCuda},
      {.name = "static-runtime",
       .claim = "An unhooked libcudart is seen by its driver calls",
       .runs = {Bare(WorkWithoutGpuguard), Guarded(WorkPastHooks)},
       .judge = JudgeStaticRuntime,
       .only = Vendor::kCuda},
  };
}

}  // namespace gpuguard::selftest

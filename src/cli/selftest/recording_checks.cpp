// What gpuguard records, and what it asks the vendor for that.

#include "base/status.h"
#include "cli/selftest/check.h"
#include "cli/selftest/gpu.h"
#include "cli/selftest/kernel_text.h"

namespace gpuguard::selftest {
namespace {

void MakeEveryKindOfCall(const Job& job) {
  const Gpu gpu(job);
  const Address block = gpu.Allocate(1 << 20);
  gpu.Store(gpu.stream(), block, 7);
  gpu.ExpectWord(block, 7);
  gpu.release(block);
}

Judgement JudgeRecording(std::span<const Evidence> runs) {
  const Json events = runs[0].ReadEvents();
  ExpectEvents(events, {"alloc", "launch", "sync", "copy", "free"}, runs[0].job.device);
  if (Join(KernelsLaunched(events), ", ") != kStore.name) {
    Fail("the one launch was not recorded once, as ", kStore.name);
  }
  ExpectNoFinding(runs[0].ReadReport());
  return {};
}

// As hooks/cuda/gpu.cpp does with a handle of unknown kind: it is a CUfunction if cuFuncGetName
// accepts it.
void AskAbout(const Gpu& gpu, Address handle) {
  const char* name = nullptr;
  const bool is_function = gpu.function_name.Try(&name, handle) == kSuccess;
  if (!is_function) gpu.kernel_name(&name, handle);
  if (name == nullptr || name != std::string_view(kCrash.symbol)) {
    Fail("the driver calls ", kCrash.symbol, " \"", name != nullptr ? name : "", '"');
  }
  const auto& parameter = is_function ? gpu.function_parameter : gpu.kernel_parameter;
  constexpr std::pair<size_t, size_t> kLayout[] = {{0, 2}, {8, 8}, {16, 4}, {24, 8}};
  std::pair<size_t, size_t> place;
  for (size_t i = 0; i < std::size(kLayout); ++i) {
    parameter(handle, i, &place.first, &place.second);
    if (place != kLayout[i]) {
      Fail(parameter.name(), " puts ", place.second, " bytes at ", place.first, ", not ",
           kLayout[i].second, " at ", kLayout[i].first);
    }
  }
  const int status = parameter.Try(handle, std::size(kLayout), &place.first, &place.second);
  if (status != kInvalidValue) {
    Fail(parameter.name(), " gave ", ErrorName(gpu.vendor, status), " past the end");
  }
}

void AskAboutKernels(const Job& job) {
  const Gpu gpu(job);
  gpu.NeedKernelQueries();
  AskAbout(gpu, gpu.FunctionOf(kCrash));
  Address library = 0;
  Address kernel = 0;
  gpu.load_library(&library, kPtx, nullptr, nullptr, 0, nullptr, nullptr, 0);
  gpu.get_kernel(&kernel, library, kCrash.symbol);
  AskAbout(gpu, kernel);
}

}  // namespace

std::vector<Check> RecordingChecks() {
  return {
      {.name = "recording",
       .claim = "Calls are recorded with their GPU, site and kernel",
       .runs = {Guarded(MakeEveryKindOfCall)},
       .judge = JudgeRecording},
      {.name = "kernel-queries",
       .claim = "The driver tells a kernel's name and parameters",
       .runs = {Bare(AskAboutKernels)},
       .only = Vendor::kCuda},
  };
}

}  // namespace gpuguard::selftest

// Verdicts on a kernel that really faults.

#include <algorithm>

#include "base/driver_branch.h"
#include "cli/selftest/check.h"
#include "cli/selftest/gpu.h"

namespace gpuguard::selftest {
namespace {

constexpr std::string_view kKernelIsDue = "kernel-is-due";

void CrashAmongOthers(const Gpu& gpu, Address to = kBadAddress) {
  gpu.Store(gpu.stream(), gpu.word(), 1);
  Note(kArmed);
  gpu.AllowFault(gpu.launch.name(), gpu.TryCrash(to));
  gpu.AllowFault(gpu.launch.name(), gpu.TryLaunch(kStore, gpu.stream(), gpu.word(), uint32_t{2}));
  gpu.AwaitFault();
}

void CrashAtOnce(const Job& job) {
  const Gpu gpu(job);
  gpu.WarmUp();
  CrashAmongOthers(gpu);
}

void CrashWithArguments(const Job& job) {
  const Gpu gpu(job);
  gpu.NeedKernelQueries();
  CrashAmongOthers(gpu);
}

Judgement JudgeSuspects(std::span<const Evidence> runs) {
  const Json fault = OnlyFinding(runs[0].ReadReport(), "fault");
  SuspectNamed(fault, kCrash.name);
  if (fault.at("certain") == true) Fail("the verdict was certain without proof");
  if (Contains(SuspectsOf(fault), kHold.name)) Fail("a kernel that had finished was suspected");
  if (!Contains(runs[0].output, kCrash.name)) Fail("the process printed no verdict");
  return {};
}

Judgement JudgeArguments(std::span<const Evidence> runs) {
  const Json fault = OnlyFinding(runs[0].ReadReport(), "fault");
  const Json crash = SuspectNamed(fault, kCrash.name);
  if (crash.at("arguments").is_null()) Fail("the kernel's arguments were not recorded");
  const std::string due = Cat(kSmall, ", ", Hex(kBadAddress), ", ", kValue, ", ", kWide);
  if (const std::string found = Join(Fields(crash.at("arguments"), "/value"), ", "); found != due) {
    Fail("the arguments were recorded as (", found, "), not (", due, ')');
  }
  if (crash != fault.at("suspects").at(0) ||
      std::ranges::count(Fields(crash.at("clues"), "/kind"), "null") == 0) {
    Fail("the bad pointer did not make its kernel the first suspect");
  }
  return {};
}

Judgement JudgeSync(std::span<const Evidence> runs) {
  runs[0].ExpectCulprit(kCrash.name);
  return {};
}

Judgement JudgeAddress(std::span<const Evidence> runs) {
  const Json fault = OnlyFinding(runs[0].ReadReport(), "fault");
  const std::string address = Field(fault, "/address/value");
  if (address != Hex(kBadAddress)) {
    Fail("the fault was at ", Hex(kBadAddress), ", but the verdict gives ",
         address.empty() ? "no address" : address);
  }
  return {};
}

void CrashMisaligned(const Job& job) {
  const Gpu gpu(job);
  int version = 0;
  gpu.version(&version);
  if (KnowsFunctionLayout(version)) Note(kKernelIsDue);
  gpu.WarmUp();
  CrashAmongOthers(gpu, gpu.word() + 1);
}

Judgement JudgeGpuReport(std::span<const Evidence> runs) {
  const Json fault = OnlyFinding(runs[0].ReadReport(), "fault");
  if (Field(fault, "/exception") != "misaligned-address") {
    Fail("the kernel driver's reply to libcuda was not seen, or gave no misaligned access");
  }
  if (!runs[0].notes.contains(kKernelIsDue)) return {"this driver's kernels cannot be located"};
  runs[0].ExpectCulprit(kCrash.name);
  return {};
}

Judgement JudgeDump(std::span<const Evidence> runs) {
  const Json process = runs[0].ReadReport();
  SkipIfNoDumpIsArmed(process);
  const Json fault = OnlyFinding(process, "fault");
  if (fault.at("dump").is_null()) Fail("the driver wrote no dump");
  if (fault.at("kernel_certain") != true || KernelOf(fault.at("suspects").at(0)) != kCrash.name) {
    Fail("the dump left ", SuspectsOf(fault), " suspect, and ", kCrash.name, " faulted");
  }
  if (!Contains(runs[0].output, kCrash.name)) Fail("the process printed no verdict");
  return {};
}

void OutliveFault(const Job& job) {
  const Gpu gpu(job);
  CrashAmongOthers(gpu);
  gpu.ExpectFault(gpu.sync_device.name(), gpu.sync_device.Try());
}

Judgement JudgeSurvival(std::span<const Evidence> runs) {
  if (runs[0].aborted) Fail("ROCm aborted the process all the same");
  SuspectNamed(OnlyFinding(runs[0].ReadReport(), "fault"), kCrash.name);
  return {};
}

}  // namespace

std::vector<Check> FaultChecks() {
  return {
      {.name = "suspects",
       .claim = "By default, a faulting kernel is among the suspects",
       .runs = {Guarded(CrashAtOnce)},
       .judge = JudgeSuspects,
       .ending = Ending::kFault},
      {.name = "arguments",
       .claim = "Its arguments are shown, and point it out",
       .runs = {Guarded(CrashWithArguments)},
       .judge = JudgeArguments,
       .ending = Ending::kFault},
      // A GPU that others use too can keep a kernel waiting past the usual deadline.
      {.name = "sync",
       .claim = "Sync mode names it",
       .runs = {Guarded(CrashAtOnce, {"GPUGUARD_SYNC=1", "GPUGUARD_SYNC_TIMEOUT=1h"})},
       .judge = JudgeSync,
       .ending = Ending::kFault},
      {.name = "fault-address",
       .claim = "The verdict gives the faulting address",
       .runs = {Guarded(CrashAtOnce)},
       .judge = JudgeAddress,
       .ending = Ending::kFault},
      {.name = "gpu-report",
       .claim = "The GPU's own report gives the exception, and on driver 580 the kernel",
       .runs = {Guarded(CrashMisaligned)},
       .judge = JudgeGpuReport,
       .ending = Ending::kFault,
       .only = Vendor::kCuda},
      {.name = "coredump",
       .claim = "GPUGUARD_COREDUMP names the kernel behind a bad address",
       .runs = {Guarded(CrashAtOnce, {"GPUGUARD_COREDUMP=1"})},
       .judge = JudgeDump,
       .ending = Ending::kFault,
       .only = Vendor::kCuda},
      {.name = "fault-as-error",
       .claim = "GPUGUARD_HIP_FAULT=error lets the process live",
       .runs = {Guarded(OutliveFault, {"GPUGUARD_HIP_FAULT=error"})},
       .judge = JudgeSurvival,
       .ending = Ending::kFault,
       .only = Vendor::kHip},
  };
}

}  // namespace gpuguard::selftest

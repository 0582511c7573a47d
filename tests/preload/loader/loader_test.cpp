// Hosts use the dynamic loader with and without the preload, against stand-ins for the vendors.
//
// LOADER_BUILD names another build whose preload and hosts are to be tested, and LOADER_EMULATOR
// the qemu-user program that runs them.

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <sstream>

#include "base/text.h"
#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::SizeIs;

constexpr char kDriver[] = "libcuda.so.1";

std::string Product() {
  const char* other = std::getenv("LOADER_BUILD");
  return other != nullptr ? Cat(other, "/libgpuguard.so") : Preload();
}

std::string Host(const std::string& name) {
  const char* other = std::getenv("LOADER_BUILD");
  const std::string relative = "tests/preload/loader/hosts/" + name;
  return other != nullptr ? Cat(other, '/', relative) : BuildPath(relative);
}

Command Words(const std::string& line) {
  std::istringstream words(line);
  return {std::istream_iterator<std::string>(words), {}};
}

// `line` is a host's name and its arguments.
Result RunHost(const std::string& line, Environment environment) {
  Command command = Words(line);
  command[0] = Host(command[0]);
  const char* emulator = std::getenv("LOADER_EMULATOR");
  if (emulator != nullptr) {
    // The preload is for the guest alone.
    command.insert(command.begin(), {emulator, "-E", "LD_PRELOAD=" + environment["LD_PRELOAD"]});
    environment.erase("LD_PRELOAD");
  }
  Result result =
      RunCommand(command, environment, std::chrono::seconds(emulator != nullptr ? 120 : 20));
  EXPECT_FALSE(result.timed_out) << line << '\n' << result.out;
  return result;
}

struct Setting {
  Environment environment{};
  std::string before{};  // Other preloads, around ours.
  std::string after{};
  std::string product = Product();
  int status = 0;
};

class Loader : public Guarded {
 protected:
  Result RunGuarded(const std::string& line, Setting setting = {}) {
    std::filesystem::remove_all(folder_ / "logs");
    setting.environment["LD_PRELOAD"] =
        Cat(setting.before, ':', setting.product, ':', setting.after);
    return RunHost(line, Preloaded(setting.environment));
  }

  // The host's output, which like its status must not depend on the preload.
  std::string Same(const std::string& line, const Setting& setting = {}) {
    SCOPED_TRACE(line);
    Environment bare_environment = setting.environment;
    bare_environment["LD_PRELOAD"] = Cat(setting.before, ':', setting.after);
    const Result bare = RunHost(line, bare_environment);
    const Result guarded = RunGuarded(line, setting);
    EXPECT_EQ(bare.status, setting.status) << bare.out << bare.err;
    EXPECT_EQ(guarded.status, bare.status);
    EXPECT_EQ(guarded.out, bare.out);
    EXPECT_EQ(guarded.err, bare.err);
    return guarded.out;
  }

  // "FUNCTION BYTES" for an allocation, and the function alone for the rest.
  Names Calls() const {
    Names calls;
    for (const Json& event : Events()) {
      const std::string api = event.at("api");
      calls.push_back(event["kind"] == "alloc" ? Cat(api, ' ', event["bytes"].dump()) : api);
    }
    return calls;
  }

  Names BlindSpots() const {
    Names notices = ProcessReport().at("notices");
    // An emulator finds libc in a folder that the command does not know of.
    std::erase_if(notices,
                  [](const std::string& one) { return Contains(one, "libc.so.6 is missing"); });
    return notices;
  }
};

using Dlsym = Loader;

TEST_F(Dlsym, NextIsJudgedFromTheCaller) {
  EXPECT_THAT(Same("linked next"), HasSubstr("next is libc's"));
  EXPECT_THAT(Calls(),
              ElementsAre("cudaMalloc 1", "cuMemAlloc_v2 2", "hipMalloc 3", "cuMemAlloc_v2 7"));
  EXPECT_THAT(BlindSpots(), IsEmpty());
  EXPECT_THAT(Same("plugins local libseeker.so call Seek"),
              AllOf(HasSubstr("next is libc's"), HasSubstr("libseeker.so: undefined symbol")));
}

TEST_F(Dlsym, DefaultReachesWhatTheCallerWasLoadedWith) {
  EXPECT_THAT(Same("plugins local libgroup.so call SeekFromGroup"),
              HasSubstr("cuMemAlloc_v2: found"));
  EXPECT_THAT(Calls(), ElementsAre("cuMemAlloc_v2 7"));
}

TEST_F(Dlsym, ProbingFindsNoCudaWhereThereIsNone) {
  for (const char* line : {"probes", "probes libplugin12.so", "probes libhip.so"}) {
    const std::string out = Same(line);
    EXPECT_EQ(Occurrences(out, ": found"), Occurrences(out, "cuserid: found, no error"));
    EXPECT_THAT(out, EndsWith("weak: 0 0\n"));
    EXPECT_THAT(LogFiles(), IsEmpty());
  }
}

TEST_F(Dlsym, AWeakReferenceFindsADriverOnlyWhereThereIsOne) {
  for (const char* line :
       {"weak_driver", "plugins local libweak_driver.so call Probe",
        "plugins lazy libweak_driver.so close lazy libweak_driver.so call Probe"}) {
    EXPECT_THAT(Same(line), EndsWith("no driver\n"));
    Same(line, {.environment = {{"GPUGUARD", "0"}}});
  }
  Same("plugins global libcuda.so.1 local libweak_driver.so call Probe");
  EXPECT_THAT(Calls(), ElementsAre("cuMemAlloc_v2 1"));
}

TEST_F(Dlsym, ManyThreadsGetOneAnswer) {
  Same("many_threads");
  EXPECT_THAT(Calls(), AllOf(SizeIs(400), Each("cuMemAlloc_v2 1")));
  EXPECT_THAT(BlindSpots(), IsEmpty());
}

TEST_F(Dlsym, ErrorsSurviveTheFirstHookedCall) {
  for (const std::string state : {"pending", "read", "none", "superseded"}) {
    const std::string out = Same("keeps_errors " + state);
    EXPECT_THAT(out, HasSubstr("errno kept"));
    EXPECT_EQ(Contains(out, "libnowhere.so"), state == "pending" || state == "read");
    EXPECT_THAT(Calls(), ElementsAre("cudaMalloc 1", "cudaMalloc 2"));
  }
}

TEST_F(Dlsym, OtherNamesPassThrough) {
  EXPECT_THAT(Same("plugins local libcudart12.so find cudnnGetVersion find cudnnCreate "
                   "local libcuda.so.1 find cuMemcpyHtoD find cuLaunchKernel_v8 "
                   "fetch cuMemAlloc_v2 1"),
              AllOf(HasSubstr("cudnnGetVersion: found"), HasSubstr("cudnnCreate: absent")));
  EXPECT_THAT(BlindSpots(), IsEmpty());
}

TEST_F(Dlsym, AFrontLibraryForwardsByHandle) {
  EXPECT_EQ(Same("plugins local libfront.so fetch cuMemAlloc_v2 1"),
            "front: cuMemAlloc_v2 1\ndriver: cuMemAlloc_v2 1\n");
  EXPECT_THAT(Calls(), ElementsAre("cuMemAlloc_v2 1"));
  EXPECT_THAT(Same("plugins global libfront.so local libplugin_driver.so allocate 2"),
              StartsWith("front: "));
  EXPECT_THAT(Calls(), ElementsAre("cuMemAlloc_v2 2"));
}

TEST_F(Dlsym, TheDriverFindsItsOwnFunctions) {
  EXPECT_THAT(Same("resolver own"), HasSubstr("finds itself: 1"));
}

TEST_F(Dlsym, OurFileMayBeRenamed) {
  const std::string moved = folder_ / "libcuda.so.1.copy";
  std::filesystem::copy_file(Product(), moved);
  Same("plugins local libplugin12.so allocate 1", {.product = moved});
  EXPECT_THAT(Calls(), ElementsAre("cudaMalloc 1"));
  Same("probes", {.product = moved});
}

// The interposer, whether it comes before us, and how it finds the real function.
class SecondPreload
    : public Loader,
      public testing::WithParamInterface<std::tuple<std::string, bool, std::string>> {
 protected:
  static Setting Beside() {
    const auto& [layer, first, route] = GetParam();
    Setting setting{.environment = {{"INTERPOSER_ROUTE", route}}};
    (first ? setting.before : setting.after) = Host("lib" + layer + "_interposer.so");
    return setting;
  }
};

TEST_P(SecondPreload, BothSeeEachLinkedCallOnce) {
  EXPECT_THAT(Same("linked", Beside()), HasSubstr("interposer: "));
  EXPECT_THAT(Calls(), ElementsAre("cudaMalloc 1", "cuMemAlloc_v2 2", "hipMalloc 3"));
  EXPECT_THAT(BlindSpots(), IsEmpty());
}

TEST_P(SecondPreload, BothSeeEachCallOfAPluginOnce) {
  const std::string out = Same(
      "plugins local libplugin12.so allocate 1 local libplugin_driver.so allocate 2", Beside());
  EXPECT_EQ(Occurrences(out, "interposer: "), 1);
  EXPECT_THAT(Calls(), ElementsAre("cudaMalloc 1", "cuMemAlloc_v2 2"));
}

INSTANTIATE_TEST_SUITE_P(Orders, SecondPreload,
                         testing::Combine(testing::Values("runtime", "driver"), testing::Bool(),
                                          testing::Values("next", "handle")));

TEST_F(Dlsym, AWrapperBehindUsKeepsItsSay) {
  EXPECT_THAT(Same("plugins local libcuda.so.1 fetch cuMemAlloc_v2 1",
                   {.after = Host("libdlsym_wrapper.so")}),
              StartsWith("wrapper: "));
  EXPECT_THAT(Calls(), ElementsAre("cuMemAlloc_v2 1"));
  EXPECT_THAT(
      Same("plugins local libplugin_driver.so allocate 1", {.after = Host("libdlsym_wrapper.so")}),
      StartsWith("driver: "));
}

using LookUp = Loader;

TEST_F(LookUp, TheResolverIsFetchedThroughItself) {
  Same("resolver itself");
  EXPECT_THAT(Calls(), ElementsAre("cuMemAlloc_v2 1", "cuMemAlloc_v2 2", "cuMemAlloc_v2 9"));
  EXPECT_THAT(BlindSpots(), IsEmpty());
}

TEST_F(LookUp, EachVersionAndFlagGetsItsOwnFunction) {
  Same("resolver variants");
  EXPECT_THAT(Calls(), ElementsAre("cuCtxSynchronize", "cuCtxSynchronize_v2", "cuLaunchKernel",
                                   "cuLaunchKernel", "cuLaunchKernel_ptsz", "cuMemAlloc_v2 9"));
}

TEST_F(LookUp, AVersionFromTheFuturePassesThroughAndIsNoted) {
  EXPECT_THAT(Same("resolver future"),
              AllOf(HasSubstr("untouched"), HasSubstr("driver: cuLaunchKernel_v9")));
  EXPECT_THAT(Calls(), ElementsAre("cuMemAlloc_v2 9"));
  EXPECT_THAT(BlindSpots(), testing::Contains(StartsWith("cuLaunchKernel was fetched")));
}

TEST_F(LookUp, WhatTheDriverLacksStaysAbsent) {
  EXPECT_THAT(Same("resolver lacking"), Not(HasSubstr("found")));
  EXPECT_THAT(BlindSpots(), IsEmpty());
}

using Scope = Loader;

// Which runtime got each call.
Names Receivers(const std::string& out) {
  Names words = Words(out);
  std::erase_if(words, [](const std::string& word) { return !word.starts_with("cudart"); });
  return words;
}

TEST_F(Scope, ALocalRuntimeIsClosedAndAnotherOpened) {
  EXPECT_THAT(Receivers(Same("plugins local libplugin12.so allocate 1 close "
                             "local libplugin12_renamed.so allocate 2 close "
                             "lazy libplugin12.so allocate 3 close loaded? libplugin12.so")),
              ElementsAre("cudart12:", "cudart12_renamed:", "cudart12:"));
  EXPECT_THAT(Calls(), ElementsAre("cudaMalloc 1", "cudaMalloc 2", "cudaMalloc 3"));
}

TEST_F(Scope, ARuntimeThatWasCalledStaysLoaded) {
  const std::string line = "plugins local libplugin12.so allocate 1 close loaded? libcudart12.so";
  EXPECT_THAT(RunGuarded(line).out, EndsWith("loaded: 1\n"));
  EXPECT_THAT(Same(line, {.environment = {{"GPUGUARD", "0"}}}), EndsWith("loaded: 0\n"));
}

TEST_F(Scope, ThreeMajorsLiveTogether) {
  for (const char* mode : {"local", "global"}) {
    EXPECT_THAT(Receivers(Same(Cat("plugins ", mode, " libplugin13.so allocate 1 ", mode,
                                   " libplugin11.so allocate 2 local libplugin12.so allocate 3 "
                                   "fetch cudaMalloc 4 local libplugin13.so fetch cudaMalloc 5"))),
                ElementsAre("cudart13:", "cudart11:", "cudart12:", "cudart12:", "cudart13:"));
    EXPECT_THAT(Calls(), ElementsAre("cudaMalloc 1", "cudaMalloc 2", "cudaMalloc 3", "cudaMalloc 4",
                                     "cudaMalloc 5"));
  }
}

TEST_F(Scope, Cuda11KeepsItsOwnSignatures) {
  EXPECT_THAT(Same("linked graph"), EndsWith("cudart11: cudaGraphInstantiate 1 log 5\n"));
  EXPECT_THAT(Calls(), testing::Contains("cudaGraphInstantiate").Times(1));
}

TEST_F(Scope, EachPluginKeepsItsCopyOfOneRuntime) {
  for (const char* mode : {"local", "global"}) {
    EXPECT_THAT(Receivers(Same(Cat("plugins local libplugin12.so ", mode,
                                   " libplugin12_renamed.so allocate 1 "
                                   "local libplugin12.so allocate 2"))),
                ElementsAre("cudart12_renamed:", "cudart12:"));
    EXPECT_THAT(Calls(), ElementsAre("cudaMalloc 1", "cudaMalloc 2"));
  }
}

TEST_F(Scope, AGlobalCopyComesBeforeALaterPluginsOwn) {
  EXPECT_THAT(Receivers(Same("plugins local libcudart12.so global libcudart12_renamed.so "
                             "local libplugin12.so allocate 1")),
              ElementsAre("cudart12_renamed:"));
}

TEST_F(Scope, APluginFindsItsNeighbours) {
  EXPECT_EQ(Same("plugins local libseeker.so call OpenNeighbours"),
            "by $ORIGIN: found, no error\nby search path: found, no error\n");
}

TEST_F(Scope, SwitchedOffItOnlyForwards) {
  for (const char* line :
       {"probes", "linked next", "resolver itself", "catches", "keeps_errors pending",
        "plugins local libplugin12.so allocate 1 close local libplugin12_renamed.so allocate 2"}) {
    Same(line, {.environment = {{"GPUGUARD", "0"}}});
    EXPECT_THAT(LogFiles(), IsEmpty());
  }
}

using Unwinder = Loader;

TEST_F(Unwinder, CallsDuringDlopenAndDlclose) {
  Same("plugins local libconstructor.so close");
  EXPECT_THAT(Calls(), ElementsAre("cudaMalloc 1", "cuMemAlloc_v2 2", "cudaMalloc 3"));
}

TEST_F(Unwinder, CallsOnAThreadThatAConstructorWaitsFor) {
  for (const char* earlier : {"", "local libplugin12_renamed.so "}) {
    Same(Cat("plugins ", earlier, "local libconstructor.so close"),
         {.environment = {{"ON_A_THREAD", "1"}}});
    EXPECT_THAT(Calls(), ElementsAre("cudaMalloc 1", "cuMemAlloc_v2 2", "cudaMalloc 3"));
  }
}

TEST_F(Unwinder, CallsDuringAWalkThatDlopenWaitsFor) {
  Same("odd_stacks walk");
  EXPECT_THAT(Calls(), ElementsAre("cudaMalloc 1", "cudaMalloc 2"));
}

TEST_F(Unwinder, CallsFromGeneratedCodeAndOnAHandMadeStack) {
  for (const char* line : {"odd_stacks generated", "odd_stacks stack"}) {
    Same(line);
    EXPECT_THAT(Calls(), ElementsAre("cudaMalloc 1", "cudaMalloc 2"));
  }
}

TEST_F(Unwinder, CallsBesideTheHostsLibunwind) {
  EXPECT_THAT(Same("odd_stacks libunwind"), HasSubstr(" frames"));
  EXPECT_THAT(Calls(), ElementsAre("cudaMalloc 1", "cudaMalloc 2"));
}

class Forks : public Loader, public testing::WithParamInterface<std::string> {
 protected:
  void ExpectHealthy(const std::string& arguments, int children) {
    const Environment environment = {{"GPUGUARD", GetParam()}, {"GPUGUARD_LOG_SIZE", "256K"}};
    EXPECT_EQ(Same("forks " + arguments, {.environment = environment}),
              Cat(children, " healthy\n"));
  }
};

TEST_P(Forks, AmidAnotherThreadsDlopenAndDlclose) {
  ExpectHealthy("churn fork cold", 150);
  ExpectHealthy("churn fork warm", 150);
}

TEST_P(Forks, ThatRunNoHandlersAmidDlopenAndDlclose) {
  for (const char* way : {"_Fork cold", "clone warm", "vfork warm"}) {
    ExpectHealthy(Cat("churn ", way), 150);
  }
}

TEST_P(Forks, AmidOurOwnWorkLeaveTheChildItsLoader) {
  ExpectHealthy("look-ups", 100);
  ExpectHealthy("first-call", 40);
}

INSTANTIATE_TEST_SUITE_P(OnAndOff, Forks, testing::Values("1", "0"));

using Failure = Loader;

TEST_F(Failure, AmidTheDriversLoadingNeitherCallsItNorWaitsForIt) {
  const Result result = RunGuarded("amid_dlopen");
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.out, RunHost("amid_dlopen", {}).out);
  EXPECT_THAT(result.out, StartsWith("700\nlibnowhere.so"));
  EXPECT_THAT(result.err, HasSubstr("illegal memory access"));
}

TEST_F(Failure, OutOfMemoryIsThrown) {
  EXPECT_THAT(RunHost("catches", {}).out, EndsWith("returned 2\ncleaned up\n"));
  const Result result = RunGuarded("catches");
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.out, EndsWith("1048577\ncleaned up\ncaught\n"));
  EXPECT_THAT(result.err, HasSubstr("GPUGUARD_OOM=return"));
}

TEST_F(Failure, BeneathAStaticRuntimeTheThrowWaitsForItsReturn) {
  for (const std::string host : {"static_runtime_O0", "static_runtime_O2"}) {
    EXPECT_THAT(RunGuarded(host + " catches").out, EndsWith("has finished\ncaught\n")) << host;
    const Result ignored = RunGuarded(host + " ignores");
    EXPECT_THAT(ignored.out, EndsWith("has finished\ncaught\n")) << host;
    EXPECT_THAT(ignored.err, HasSubstr("refused a launch")) << host;
    EXPECT_EQ(RunGuarded(host + " tests").out, RunHost(host + " tests", {}).out) << host;
  }
}

TEST_F(Failure, LearningALayoutMakesNoCallFailWhereThatCanBeHelped) {
  const auto launch = [this](const std::string& driver, const std::string& kernel,
                             const Environment& environment = {}) {
    const Setting setting{.environment = environment, .after = Host("libdriver_" + driver + ".so")};
    return RunGuarded("static_runtime_O2 launches " + kernel, setting).out;
  };
  const auto learnt_cleanly = AllOf(HasSubstr("parameter 0"), Not(HasSubstr("invalid")));
  EXPECT_THAT(launch("13_2", "untyped"), learnt_cleanly);
  EXPECT_THAT(launch("12_4", "_Z5storePi"), learnt_cleanly);
  EXPECT_THAT(launch("12_4", "untyped"), HasSubstr("parameter 1 of untyped is invalid"));
  EXPECT_THAT(launch("12_4", "untyped", {{"CUDA_LOG_FILE", "stderr"}}),
              Not(HasSubstr("parameter")));
}

TEST_F(Failure, AFaultGetsAVerdict) {
  const Result result = RunGuarded("plugins local libplugin_driver.so call PluginLaunch sync");
  EXPECT_THAT(result.out, EndsWith("sync: 700\n"));
  EXPECT_THAT(result.err, AllOf(HasSubstr("in_plugin"), HasSubstr("PluginLaunch")));
  EXPECT_EQ(OnlyFinding("fault")["certain"], true);
}

class Bypass : public Loader {
 protected:
  // After `steps` the host launches one kernel in plain sight, and meets the fault.
  bool IsCertainAfter(const std::string& steps) {
    RunGuarded(Cat("plugins local ", kDriver, " fetch cuMemAlloc_v2 1 ", steps, " local ", kDriver,
                   " launch cuLaunchKernel sync"));
    return OnlyFinding("fault").at("certain");
  }
};

TEST_F(Bypass, AnUnknownFormIsNotedByEveryRoute) {
  for (const char* steps :
       {"launch cuLaunchKernel_v9", "local libplugin_future.so call PluginLaunch"}) {
    EXPECT_FALSE(IsCertainAfter(steps));
    EXPECT_THAT(BlindSpots(), ElementsAre(HasSubstr("cuLaunchKernel_v9")));
  }
}

TEST_F(Bypass, DeepBindingForbidsCertainty) {
  for (const char* steps : {"deep libplugin_driver.so call PluginLaunch",
                            "deep-lazy libplugin_driver.so call PluginLaunch close"}) {
    EXPECT_FALSE(IsCertainAfter(steps));
    EXPECT_THAT(BlindSpots(), ElementsAre(StartsWith("libplugin_driver.so ")));
  }
}

TEST_F(Bypass, ASlotThatIsBoundLateIsSeenAtTheFaultAndAtExit) {
  const std::string line =
      "plugins deep-lazy libplugin_driver.so launch cuLaunchKernel call PluginLaunch";
  Same(line);
  EXPECT_THAT(BlindSpots(), SizeIs(1));
  RunGuarded(line + " sync die");
  EXPECT_EQ(OnlyFinding("fault")["certain"], false);
}

TEST_F(Bypass, IsInTheReportAfterAKill) {
  Same("plugins deep libplugin_hip.so allocate 1 fetch hipMalloc 2 die", {.status = 128 + SIGKILL});
  EXPECT_THAT(Calls(), ElementsAre("hipMalloc 2"));
  EXPECT_THAT(BlindSpots(), ElementsAre(StartsWith("libplugin_hip.so ")));
}

// Nothing but dlopen comes between the calls, and they have the same stack.
TEST_F(Bypass, IsSeenByAFamiliarCallAfterAPlainDlopen) {
  Same("plugins local libhip.so fetch hipMalloc 1 again 2 deep libplugin_hip.so again 3 die",
       {.status = 128 + SIGKILL});
  EXPECT_THAT(BlindSpots(), ElementsAre(StartsWith("libplugin_hip.so ")));
}

TEST_F(Bypass, IsSeenInALibraryThatTookAnothersPlace) {
  Same(
      "plugins local libhip.so fetch hipMalloc 1 local libseeker.so again 2 close "
      "deep libplugin_hip.so again 3");
  EXPECT_THAT(BlindSpots(), ElementsAre(StartsWith("libplugin_hip.so ")));
}

TEST_F(Bypass, ADlsymThatMissesUsIsNoted) {
  EXPECT_FALSE(IsCertainAfter("deep libplugin12.so allocate 2"));
  EXPECT_THAT(BlindSpots(), ElementsAre(StartsWith("libcudart12.so ")));

  Same("plugins local libplugin12.so allocate 1", {.before = Host("libdlsym_wrapper.so")});
  EXPECT_THAT(Calls(), ElementsAre("cudaMalloc 1"));
  EXPECT_THAT(BlindSpots(), ElementsAre(StartsWith("libcudart12.so ")));

  Same("plugins local libgroup.so call SeekNext allocate 1");
  EXPECT_THAT(BlindSpots(), ElementsAre(HasSubstr("RTLD_NEXT")));
}

TEST_F(Bypass, RaisesNoFalseAlarm) {
  for (const char* steps : {"local libcudart12.so deep libplugin12.so allocate 2",
                            "lazy libplugin_driver.so allocate 2", "deep-lazy libplugin_driver.so",
                            "deep libseeker.so", "deep libhip.so call hipWarmUp"}) {
    EXPECT_TRUE(IsCertainAfter(steps)) << steps;
    EXPECT_THAT(BlindSpots(), IsEmpty()) << steps;
  }
}

TEST_F(Bypass, TheDriverStillShowsWhatADeepPluginAsksOfASharedRuntime) {
  Same("plugins local libcudart12.so fetch cudaMalloc 1 deep libplugin12.so free allocate 2");
  EXPECT_THAT(Calls(), ElementsAre("cudaMalloc 1", "cuMemFree_v2", "cuMemAlloc_v2 2"));
}

TEST_F(Bypass, BlocksThatCrossToADeepPluginDoNotUpsetTheLedger) {
  // An unseen free whose address comes back, then a seen free of an unseen block.
  RunGuarded(
      "plugins deep libplugin_driver.so fetch cuMemAlloc_v2 100 free fetch cuMemAlloc_v2 20 "
      "allocate 3 local libplugin12.so free allocate 2000000");
  EXPECT_EQ(OnlyFinding("oom")["held_bytes"], 20);
  EXPECT_THAT(BlindSpots(), ElementsAre(HasSubstr("still counts as held")));
}

}  // namespace
}  // namespace gpuguard::test

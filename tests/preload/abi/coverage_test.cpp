// Whatever a vendor ships that could matter is either hooked or left out for a reason.

#include <fnmatch.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "base/text.h"
#include "tests/preload/abi/compare.h"
#include "tests/preload/abi/releases.h"

namespace gpuguard::test {
namespace {

struct LeftOut {
  const char* reason;
  std::vector<std::string> patterns;
};

// A pattern matches a name without its suffixes, or, after "=", the whole name.
const LeftOut kLeftOut[] = {
    {"From before CUDA 3.2, with 32-bit sizes: later contexts refuse them",
     {"=cuArray?(3D)Create", "=cuCtxCreate", "=cuDeviceTotalMem",
      "=cuMem@(Alloc|AllocHost|AllocPitch|Free|GetAddressRange|GetInfo)",
      "=cuMemcpy@([23]D|[ADH]to[ADH])?(Async|Unaligned)", "=cuMemsetD?(2D)@(8|16|32)"}},
    {"Reads a graph, or builds a part that holds no kernel; it is listed when it is instantiated",
     {"*Graph*Node*", "*StreamUpdateCaptureDependencies", "*GraphUpload"}},
    {"Only reads or sets a property",
     {"*Stream@(Get|Set|Copy)*", "*StreamIsCapturing", "*ThreadExchangeStreamCaptureMode",
      "*MemGetAllocation*", "hipGetStreamDeviceId", "hipKernelNameRefByPtr",
      "*Device@(Register|Unregister)AsyncNotification", "cuLogicalEndpointQuery",
      "cuTensorMapSetAllocationClass"}},
    {"Moves or maps pages and runs none of the program's code, so it cannot be at fault",
     {"*Mem@(Prefetch|Discard)*Async", "*StreamAttachMemAsync", "*MemMapArrayAsync",
      "*Graphics@(Map|Unmap)Resources", "*GL@(Map|Unmap)BufferObjectAsync"}},
    {"Only adds order between streams; not knowing of it keeps suspects, and never clears one",
     {"*@(Signal|Wait)ExternalSemaphoresAsync"}},
    {"Its event was made as an interprocess one, and so proves nothing", {"*IpcGetEventHandle"}},
    {"HIP's kernels cannot launch kernels", {"hipDeviceSetLimit", "hip?(rtc)LinkAdd@(Data|File)"}},
    {"Only holds the arguments for a launch call that is hooked",
     {"hipConfigureCall", "__hipPushCallConfiguration"}},
    {"Calls hipModuleLaunchKernel through its export, and is seen there",
     {"_ZN8hip_impl22hipLaunchKernelGGLImpl*"}},
    {"A variable for the debugger", {"cudbgEnableLaunchBlocking"}},
    {"Its beginning is already noted as a blind spot", {"cuStreamEndCaptureToCig"}},
};

bool Matches(const std::string& pattern, const std::string& name) {
  const bool whole = pattern.starts_with('=');
  return fnmatch(pattern.c_str() + (whole ? 1 : 0), (whole ? name : Stem(name)).c_str(),
                 FNM_EXTMATCH) == 0;
}

bool IsLeftOut(const std::string& name) {
  // These let a graph record an event, which then no longer proves what it did.
  if (Matches("*Graph@(AddEventRecordNode|?(Exec)EventRecordNodeSetEvent)", name)) return false;
  // These give a graph memory of its own.
  if (Matches("*GraphAddMem@(Alloc|Free)Node", name)) return false;
  // After these, a graph no longer touches what it was captured with.
  if (Matches("*Graph@(?(Exec)Mem@(cpy|set)NodeSetParams*|NodeSetEnabled)", name)) return false;
  // These say where a kernel in a graph came from.
  if (Matches("*Graph@(Add?(Kernel|ChildGraph)Node|?(Exec)?(Kernel)NodeSetParams|"
              "ExecChildGraphNodeSetParams)",
              name))
    return false;
  return std::ranges::any_of(kLeftOut, [&](const LeftOut& group) {
    return std::ranges::any_of(group.patterns, [&](const auto& one) { return Matches(one, name); });
  });
}

bool CouldMatter(const Release& release, const std::string& name) {
  static const auto stems = [] {
    std::set<std::string> all;
    for (const Row& row : Rows()) all.insert(Stem(row.symbol));
    return all;
  }();
  const auto declared = release.headers.functions.find(name);
  const bool takes_stream = declared != release.headers.functions.end() &&
                            std::ranges::any_of(declared->second.parameters, IsStream);
  // A call that makes or shares an event or a context can change what a later wait proves.
  const bool orders =
      ContainsAny(name, {"EventHandle", "GreenCtxCreate", "CtxFromGreen", "GetExecutionCtx",
                         "CtxSetLimit", "DeviceSetLimit", "LinkAdd"});
  return takes_stream || orders || stems.contains(Stem(name)) ||
         ContainsAny(name, {"Malloc", "Alloc", "Free", "Launch", "Memcpy", "Cpy", "Memset", "Async",
                            "Synchronize", "Query", "Capture", "Recapture", "Record", "Wait",
                            "StreamCreate"});
}

// What a release has, as Versioned names: its exports, or without a library its declarations.
std::set<std::string> Offered(const Release& release) {
  std::set<std::string> names;
  for (const auto& [name, version] : release.exports) {
    if (CouldMatter(release, name)) names.insert(Versioned(name, version));
  }
  if (!release.exports.empty()) return names;
  for (const auto& [name, function] : release.headers.functions) {
    if (StartsWithAny(name, {"cu", "hip"}) && CouldMatter(release, name)) names.insert(name);
  }
  return names;
}

std::string Unversioned(const std::string& symbol) { return symbol.substr(0, symbol.find('@')); }

std::vector<std::string> Forgotten(const Release& release, std::set<std::string> hooked) {
  if (release.exports.empty()) {
    for (const std::string& symbol : std::set(hooked)) hooked.insert(Unversioned(symbol));
  }
  std::vector<std::string> forgotten;
  for (const std::string& symbol : Offered(release)) {
    if (!hooked.contains(symbol) && !IsLeftOut(Unversioned(symbol))) forgotten.push_back(symbol);
  }
  return forgotten;
}

TEST(Coverage, NothingIsForgotten) {
  for (const Release& release : Releases()) {
    EXPECT_EQ(Join(Forgotten(release, HookedSymbols()), " "), "") << release.name;
  }
}

TEST(Coverage, AnyMissingRowIsCaught) {
  for (const Release& release : Releases()) {
    const auto forgotten = Forgotten(release, {});
    const std::set<std::string> caught(forgotten.begin(), forgotten.end());
    for (const Row& row : Rows()) {
      for (const std::string& version : row.versions) {
        if (!release.Has(row, version)) continue;
        EXPECT_TRUE(caught.contains(Versioned(row.symbol, release.exports.empty() ? "" : version)))
            << row.symbol << " in " << release.name;
      }
    }
  }
}

TEST(Coverage, EveryReasonIsStillNeeded) {
  std::set<std::string> offered;
  for (const Release& release : Releases()) offered.merge(Offered(release));
  for (const LeftOut& group : kLeftOut) {
    for (const std::string& pattern : group.patterns) {
      const auto matches = [&](const auto& symbol) {
        return Matches(pattern, Unversioned(symbol));
      };
      EXPECT_TRUE(std::ranges::any_of(offered, matches)) << pattern << ": " << group.reason;
    }
  }
}

}  // namespace
}  // namespace gpuguard::test

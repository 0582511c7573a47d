// The rules for what libgpuguard.so brings into its host.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/text.h"
#include "tests/preload/abi/binaries.h"
#include "tests/preload/abi/rows.h"

namespace gpuguard::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using Strings = std::vector<std::string>;

std::string Preload() { return BuildPath("libgpuguard.so"); }
std::string Careless() { return BuildPath("tests/preload/abi/libcareless_preload.so"); }

// The values of the dynamic section's entries whose tags end so.
Strings Entries(const std::string& library, const std::string& tag) {
  Strings values;
  for (const std::string& line : OutputOf({"readelf", "-dW", library})) {
    const size_t value = line.find('[') + 1;
    if (Contains(line, tag + ")")) values.push_back(line.substr(value, line.size() - value - 1));
  }
  return values;
}

Strings NeedsBeyondGlibc(const std::string& library) {
  Strings needed = Entries(library, "NEEDED");
  std::erase_if(needed, [](const std::string& name) {
    return StartsWithAny(
        name, {"libc.so.", "libm.so.", "libdl.so.", "libpthread.so.", "librt.so.", "ld-linux-"});
  });
  return needed;
}

// Read from the code, since a run would miss the local statics that it does not reach. The C++
// runtime has a few of its own, in std:: and in files that end in ".cc".
Strings DestructorRegistrars(const std::string& library) {
  Strings functions;
  std::string function;
  for (const auto& line : OutputOf({"objdump", "-dC", "-j.text", "--no-show-raw-insn", library})) {
    if (line.ends_with(">:")) {
      function = line.substr(line.find('<') + 1);
    } else if (Contains(line, "atexit") && !Contains(function, "atexit") &&
               !function.starts_with("std::") && !function.ends_with(".cc>:")) {
      functions.push_back(function);
    }
  }
  return functions;
}

// A versioned name that is the default shows as "name@@version".
std::set<std::string> Exported(const std::string& library) {
  std::set<std::string> names;
  for (const Symbol& symbol : ExportsOf(library)) {
    const bool marked = symbol.is_default && !symbol.version.empty();
    names.insert(Versioned(symbol.name, (marked ? "@" : "") + symbol.version));
  }
  return names;
}

TEST(Preload, NeedsGlibcAlone) {
  EXPECT_THAT(NeedsBeyondGlibc(Preload()), IsEmpty());
  EXPECT_THAT(NeedsBeyondGlibc(Careless()), testing::Contains(HasSubstr("c++")));
}

TEST(Preload, HasNoSearchPath) {
  EXPECT_THAT(Entries(Preload(), "PATH"), IsEmpty());
  EXPECT_THAT(Entries(Careless(), "PATH"), testing::ElementsAre(HasSubstr("/careless")));
}

TEST(Preload, RegistersNoStaticDestructor) {
  EXPECT_THAT(DestructorRegistrars(Preload()), IsEmpty());
  EXPECT_THAT(DestructorRegistrars(Careless()), testing::SizeIs(1));
}

TEST(Preload, ExportsOnlyTheRowsAndTheLoaderHooks) {
  std::set<std::string> expected = HookedSymbols();
  expected.insert({"dlsym", "dlclose", "dlerror", "gpuguard_preload", "gpuguard_relinked"});
  expected.insert({"gpuguard_calls", "gpuguard_attach", "gpuguard_search_heap"});
  expected.insert({"dup2", "dup3", "freopen", "freopen64"});
  expected.insert({"_exit", "_Exit", "quick_exit", "execl", "execle", "execlp", "execv", "execve",
                   "execveat", "execvp", "execvpe", "fexecve"});
  expected.insert("__hipRegisterFatBinary@hip_4.2");
  expected.insert({"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE@GPUGUARD_0",
                   "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE@GPUGUARD_0"});
  for (const char* name :
       {"_ZN2at15sequence_number17get_and_incrementEv",
        "_ZN5torch8autograd6Engine30initialize_device_threads_poolEv",
        "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeE"
        "RNS0_11InputBufferERKS2_INS0_10ReadyQueueEE"}) {
    expected.insert(Cat(name, "@GPUGUARD_0"));
  }
  for (const char* name : {"init", "shut_down", "queue_create", "queue_destroy", "signal_create",
                           "amd_signal_create", "signal_destroy", "queue_load_read_index_scacquire",
                           "code_object_reader_create_from_memory"}) {
    expected.insert(Cat("hsa_", name, "@ROCR_1"));
  }
  for (const std::string text : {"GetErrorName@", "GetErrorString@"}) {
    expected.insert(Cat("hip", text, "hip_4.2"));
    for (const char* major : {"11.0", "12", "13"}) {
      expected.insert(Cat("cuda", text, "libcudart.so.", major));
    }
  }
  EXPECT_THAT(Exported(Preload()), testing::ContainerEq(expected));
  EXPECT_THAT(Exported(Careless()), testing::Contains("cudaMalloc@@libcudart.so.12"));
}

TEST(Preload, VersionsEveryRowButTheDrivers) {
  for (const Row& row : Rows()) {
    EXPECT_EQ(row.versions.front().empty(), row.table == Table::kDriver) << row.symbol;
  }
}

}  // namespace
}  // namespace gpuguard::test

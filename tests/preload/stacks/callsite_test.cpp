#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "preload/stacks/native.h"
#include "tests/support/process.h"

namespace gpuguard::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

std::string Built(const std::string& name) { return BuildPath("tests/preload/stacks/" + name); }

std::string OutputOf(const Command& command, const Environment& environment = {}) {
  const Result result = RunCommand(command, environment);
  EXPECT_EQ(result.status, 0) << result.err;
  return result.out;
}

class NativeStacks : public testing::TestWithParam<std::string> {
 protected:
  static void ExpectToPass(const Environment& environment) {
    OutputOf({Built("native_host"), GetParam(), Built("libframed.so"), Built("libunframed.so")},
             environment);
  }
};

TEST_P(NativeStacks, Alone) { ExpectToPass({}); }

TEST_P(NativeStacks, BesideTheHostsLibunwind) {
  ExpectToPass({{"LD_PRELOAD", "libunwind.so.8"}, {"ASAN_OPTIONS", "verify_asan_link_order=0"}});
}

INSTANTIATE_TEST_SUITE_P(Situations, NativeStacks,
                         testing::Values("Plain", "PendingDlError", "GeneratedCode",
                                         "GeneratedCodeWithAFrame", "UnrelatedPlugin",
                                         "HandMadeStack", "SmallestThread", "DuringDlopen",
                                         "ConstructorWaitsForThread", "InsideIteratePhdr",
                                         "ForkAmidCaptures", "ForkWhileLoaderIsLocked",
                                         "ReplacedPlugin", "ReusedDescriptors", "AtThreadExit"),
                         [](const auto& info) { return info.param; });

// The programs were built with and without frame pointers.
TEST(RememberedStacks, EqualWhatLibgccUnwinds) {
  for (const char* program : {"remembered_with", "remembered_without"}) {
    const Result result =
        RunCommand({Built(program), "8", Built("libframed.so"), Built("libunframed.so")});
    ASSERT_EQ(result.status, 0) << program << ": " << result.out << result.err;
    for (const std::string kind :
         {"twin", "recursion", "alloca", "realigned", "plugin", "coroutine", "deep"}) {
      EXPECT_THAT(result.out, testing::ContainsRegex(kind + " [0-9]{3}")) << program;
    }
  }
}

TEST(Modules, MainExecutable) {
  const auto address = reinterpret_cast<uintptr_t>(&Built);
  const auto module = ModuleAt(address).value_or(LoadedModule());
  EXPECT_EQ(module.file.path, fs::canonical(Built("callsite_test")));
  EXPECT_EQ(module.file.file_size, fs::file_size(Built("callsite_test")));
  EXPECT_LE(module.begin, address);
  EXPECT_GT(module.end, address);
}

class LoadedPlugin : public testing::Test {
 protected:
  void SetUp() override {
    fs::copy_file(Built("libframed.so"), path_);
    const fs::path home = fs::current_path();
    fs::current_path(folder_.path());
    plugin_ = dlopen("./odd name\n.so", RTLD_NOW);
    fs::current_path(home);
    ASSERT_NE(plugin_, nullptr);
  }
  void TearDown() override {
    if (plugin_ != nullptr) dlclose(plugin_);
  }
  Module File() const {
    const auto address = reinterpret_cast<uintptr_t>(dlsym(plugin_, "CallBack"));
    return ModuleAt(address).value_or(LoadedModule()).file;
  }

  TempDir folder_;
  std::string path_ = fs::canonical(folder_.path()) / "odd name\n.so";
  void* plugin_ = nullptr;
};

TEST_F(LoadedPlugin, HasAnAbsolutePathAfterARelativeDlopen) {
  EXPECT_EQ(File().path, path_);
  EXPECT_EQ(File().file_size, fs::file_size(path_));
}

TEST_F(LoadedPlugin, IsNotMistakenForTheFileThatReplacedIt) {
  fs::remove(path_);
  fs::copy_file(Built("libunframed.so"), path_);
  EXPECT_EQ(File(), (Module{path_, "0123abcd", 0, 0}));
}

void CheckPythonStacks(const std::string& python) {
  const Result result =
      RunCommand({python, SourcePath("tests/preload/stacks/check_python_stacks.py"),
                  Built("libpython_probe.so")});
  EXPECT_EQ(result.status, 0) << result.err;
}

// Prints the fingerprint and frames, and then the unsupported version.
std::string AskProbe(const std::string& python) {
  return OutputOf({python, "-c",
                   "import ctypes, sys; probe = ctypes.CDLL(sys.argv[1]);"
                   "probe.Describe.restype = probe.Unsupported.restype = ctypes.c_char_p;"
                   "print(probe.Describe(9).decode(), probe.Unsupported().decode())",
                   Built("libpython_probe.so")});
}

TEST(SystemPython, StacksMatchGetframe) { CheckPythonStacks("python3"); }

// The loader holds its lock while it waits to read from a pipe.
TEST(SystemPython, IsFoundWhileAnotherThreadIsInDlopen) {
  const TempDir folder;
  EXPECT_THAT(OutputOf({"python3", "-c", R"(
import ctypes, os, sys, threading
describe = ctypes.CDLL(sys.argv[1]).Describe
describe.restype = ctypes.c_char_p
os.mkfifo(sys.argv[2])
threading.Thread(target=ctypes.CDLL(None).dlopen, args=(sys.argv[2].encode(), 2)).start()
with open(sys.argv[2], "wb"):
    print(describe(9).decode()))",
                        Built("libpython_probe.so"), folder / "pipe"},
                       // The first use of an opened library's thread-local data takes that lock.
                       {{"LD_PRELOAD", Built("libpython_probe.so")}}),
              HasSubstr("<string>|<module>|8"));
}

TEST(UnknownPython, IsFoundUnderAnyName) {
  const TempDir folder;
  fs::copy_file(Built("libpython_fake.so"), folder / "libscripting.so");
  EXPECT_EQ(OutputOf({Built("python_host"), folder / "libscripting.so", "load-only"},
                     {{"FAKE_VERSION", "3.99.0 (main)"}}),
            "absent: none\nloaded: none3.99.0\n");
}

TEST(UnknownPython, GivesNoFramesAndItsVersion) {
  for (const std::string version : {"3.12.4", "3.14.0rc1", "3.99.0", "4.0.0", "2.7.18"}) {
    EXPECT_EQ(OutputOf({Built("python_host"), Built("libpython_fake.so"), "load-only"},
                       {{"FAKE_VERSION", version + " (main)"}}),
              "absent: none\nloaded: none" + version + "\n");
  }
}

// The tests from here on need the interpreters that need_pythons installs.
std::string Prefix(const std::string& name) {
  const char* downloads = std::getenv("DOWNLOADS_DIR");
  return (downloads != nullptr ? downloads : SourcePath("build")) + "/pythons/" + name;
}

std::string WithoutSpaces(std::string text) {
  std::erase_if(text, [](char letter) { return letter == ' ' || letter == '\n'; });
  return text;
}

class EveryPython : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { ASSERT_TRUE(fs::exists(prefix_)) << prefix_ << " is not installed"; }

  std::string prefix_ = Prefix(GetParam());
};

TEST_P(EveryPython, StacksMatchGetframe) { CheckPythonStacks(prefix_ + "/bin/python"); }

void ExpectLayoutOf(const std::string& name, Command compile = {"cc"}) {
  const TempDir folder;
  compile.insert(compile.end(),
                 {"-I", Prefix(name) + "/include/python" + name,
                  SourcePath("tests/preload/stacks/python_layout.c"), "-o", folder / "layout"});
  OutputOf(compile);
  const std::string row = WithoutSpaces(OutputOf({folder / "layout"}));
  ASSERT_THAT(row, HasSubstr(".minor="));
  EXPECT_THAT(WithoutSpaces(ReadFile(SourcePath("src/preload/stacks/python_layout.h"))),
              HasSubstr(row));
}

TEST_P(EveryPython, LayoutMatchesTheHeaders) { ExpectLayoutOf(GetParam()); }

TEST(DownloadedNewestPython, FreeThreadedLayoutMatchesTheHeaders) {
  ExpectLayoutOf("3.15", {"cc", "-DPy_GIL_DISABLED=1"});
}

using EveryLibpython = EveryPython;

TEST_P(EveryLibpython, LoadedLateAndRestarted) {
  EXPECT_EQ(OutputOf({Built("python_host"), prefix_ + "/lib/libpython" + GetParam() + ".so"},
                     {{"PYTHONHOME", prefix_}}),
            "absent: none\nloaded: none\n"
            "running: new one:2\nfinalized: none\n"
            "running: new two:2\nfinalized: none\nclosed: none\n");
}

INSTANTIATE_TEST_SUITE_P(Downloaded, EveryPython,
                         testing::Values("3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14",
                                         "3.14t", "3.15"));
// conda-forge's 3.15 has no shared library.
INSTANTIATE_TEST_SUITE_P(Downloaded, EveryLibpython,
                         testing::Values("3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14",
                                         "3.14t"));

TEST(DownloadedOldPython, IsRefused) {
  EXPECT_THAT(AskProbe(Prefix("3.8") + "/bin/python"), testing::StartsWith("0 3.8."));
}

}  // namespace
}  // namespace gpuguard::test

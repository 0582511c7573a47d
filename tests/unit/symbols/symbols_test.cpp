#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <random>
#include <sstream>

#include "analysis/symbols/paths.h"
#include "analysis/symbols/symbolizer.h"
#include "base/elf_file.h"
#include "base/range_index.h"
#include "base/text.h"
#include "tests/support/process.h"

namespace gpuguard::test {
namespace {

namespace fs = std::filesystem;
using symbols::FileState;
using symbols::SourceFrame;
using symbols::Symbolizer;
using testing::HasSubstr;
using testing::StartsWith;

constexpr char kBuildId[] = "abcdef0123456789";

std::string Source() { return fs::canonical(SourcePath("tests/unit/symbols/sample.cpp")); }

std::string Place(const std::string& comment) {
  const std::string text = ReadFile(Source());
  const std::string before = text.substr(0, text.find("// " + comment));
  return Cat(Source(), ':', 1 + std::ranges::count(before, '\n'));
}

std::string Place(const SourceFrame& frame) { return Cat(frame.file, ':', frame.line); }

ptrdiff_t OpenDescriptors() { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); }

class Sample : public testing::Test {
 protected:
  // Compiles by a relative path, as build systems do.
  void Build(const std::string& compiler) {
    const std::string relative = fs::relative(Source(), folder_.path());
    Shell(Cat(compiler, " -fno-optimize-sibling-calls ", ShellQuote(relative), " -o sample",
              Contains(compiler, "--build-id") ? "" : Cat(" -Wl,--build-id=0x", kBuildId)));
    std::istringstream(RunCommand({module_.path}).out) >> in_ring_ >> in_lambda_;
    ASSERT_NE(in_lambda_, 0);
  }

  void Shell(const std::string& script) const {
    const Result result = RunCommand({"sh", "-ec", Cat("cd \"$0\"; ", script), folder_.path()});
    ASSERT_EQ(result.status, 0) << result.err;
  }

  void DescribeBySizeAndTime() {
    const auto stamp = StampOf(module_.path).value_or(FileStamp());
    module_ = {module_.path, "", stamp.size, stamp.modified_ns};
  }

  void ExpectWholeStory() {
    const ptrdiff_t descriptors = OpenDescriptors();
    const std::vector<SourceFrame> frames = symbolizer_.FramesAt(module_, in_ring_);
    EXPECT_EQ(OpenDescriptors(), descriptors);
    ASSERT_EQ(frames.size(), 3);
    EXPECT_EQ(frames[0].function, "shop::Till<int>::Ring(int)");
    EXPECT_EQ(Place(frames[0]), Place("in Ring"));
    EXPECT_THAT(frames[1].function, StartsWith("shop::(anonymous namespace)::Clerk::Serve"));
    EXPECT_EQ(Place(frames[1]), Place("in Serve"));
    EXPECT_EQ(frames[2].function, "shop::Open(int)");
    EXPECT_EQ(Place(frames[2]), Place("in Open"));
    EXPECT_TRUE(frames[0].inlined && frames[1].inlined && !frames[2].inlined);

    const std::vector<SourceFrame> lambda = symbolizer_.FramesAt(module_, in_lambda_);
    ASSERT_EQ(lambda.size(), 1);
    EXPECT_THAT(lambda[0].function, StartsWith("shop::Close()::"));
    EXPECT_EQ(Place(lambda[0]), Place("in the lambda"));
  }

  void ExpectOnlyFunction(const std::string& function) {
    const std::vector<SourceFrame> frames = symbolizer_.FramesAt(module_, in_ring_);
    ASSERT_EQ(frames.size(), 1);
    EXPECT_EQ(frames[0].function, function);
    EXPECT_EQ(Place(frames[0]), ":0");
    EXPECT_EQ(symbolizer_.FunctionAt(module_, in_ring_), function);
  }

  void ExpectNoNames(FileState state) {
    EXPECT_EQ(symbolizer_.StateOf(module_), state);
    ExpectOnlyFunction("");
  }

  TempDir folder_;
  Module module_ = {folder_ / "sample", kBuildId};
  Symbolizer symbolizer_{folder_ / "debug"};
  uint64_t in_ring_ = 0;
  uint64_t in_lambda_ = 0;
};

class EveryCompiler : public Sample, public testing::WithParamInterface<std::string> {};

TEST_P(EveryCompiler, GivesLinesAndInlinedFrames) {
  Build(GetParam());
  ExpectWholeStory();
}

INSTANTIATE_TEST_SUITE_P(Builds, EveryCompiler,
                         testing::Values("g++ -O2 -gdwarf-5", "g++ -O0 -gdwarf-4",
                                         "g++ -O2 -g -fno-pie -no-pie", "g++ -O2 -g -gz",
                                         "g++ -O2 -g -flto", "clang++ -O2 -gdwarf-5",
                                         "clang++ -O0 -gdwarf-4",
                                         "clang++ -O2 -gdwarf-4 -fno-pie -no-pie",
                                         "clang++ -O2 -g -ffunction-sections -Wl,--gc-sections"));

constexpr char kSplit[] = "objcopy --only-keep-debug sample sample.debug; strip sample; ";

TEST_F(Sample, FindsADebugFileByBuildId) {
  Build("g++ -O2 -g");
  Shell(Cat(kSplit, "mkdir -p debug/.build-id/ab;",
            "mv sample.debug debug/.build-id/ab/cdef0123456789.debug"));
  EXPECT_EQ(symbolizer_.FunctionAt(module_, in_ring_), "");
  ExpectWholeStory();
}

TEST_F(Sample, FindsADebugFileByLink) {
  Build("g++ -O2 -g");
  Shell(Cat(kSplit, "objcopy --add-gnu-debuglink=sample.debug sample;",
            "mkdir .debug; mv sample.debug .debug; mkfifo sample.debug"));
  ExpectWholeStory();
}

TEST_F(Sample, TrustsALinkWithoutBuildIdByItsChecksum) {
  Build("g++ -O2 -g -Wl,--build-id=none");
  Shell(Cat(kSplit, "objcopy --add-gnu-debuglink=sample.debug sample"));
  DescribeBySizeAndTime();
  ExpectWholeStory();
  Shell("echo >>sample.debug");
  EXPECT_EQ(Symbolizer().FramesAt(module_, in_ring_)[0].line, 0);
}

TEST_F(Sample, IgnoresTheDebugFileOfAnotherBuild) {
  Build("g++ -O2 -g");
  Shell(Cat(kSplit, "objcopy --add-gnu-debuglink=sample.debug sample; mv sample first"));
  Build("g++ -O2 -g -Wl,--build-id=0x11223344");
  Shell("objcopy --only-keep-debug sample sample.debug; mv first sample");
  ExpectNoNames(FileState::kSame);
}

TEST_F(Sample, FollowsWhatDwzHasMoved) {
  Build("g++ -O2 -g");
  Shell("cp sample twin; dwz -m shared.debug sample twin");
  ExpectWholeStory();
  Shell("rm shared.debug; mkfifo shared.debug");
  ExpectOnlyFunction("shop::Open(int)");
  EXPECT_EQ(Symbolizer().FramesAt(module_, in_ring_)[0].function, "shop::Open(int)");
}

TEST_F(Sample, NamesFunctionsWithoutDebugInformation) {
  Build("g++ -O2");
  ExpectOnlyFunction("shop::Open(int)");
}

TEST_F(Sample, DoesNotLendAnExportedNameToItsNeighbour) {
  Build("g++ -O0 -fno-toplevel-reorder -rdynamic -s");
  ExpectOnlyFunction("shop::Open(int)");
  EXPECT_EQ(symbolizer_.FunctionAt(module_, in_lambda_), "");
  EXPECT_EQ(symbolizer_.FunctionAt(module_, 0), "");
}

TEST_F(Sample, NamesFunctionsWithoutLibdw) {
  Build("g++ -O2 -g");
  WriteFile(folder_ / "libdw.so.1", "not a library");
  const Command command = {BuildPath("tests/unit/symbols/symbolize"), module_.path, Cat(in_ring_)};
  EXPECT_EQ(RunCommand(command, {{"LD_LIBRARY_PATH", folder_.path()}}).out, "shop::Open(int) :0\n");
  // GCC 12's LeakSanitizer can misjudge the thread-local storage of a loaded library, and crash.
  EXPECT_THAT(RunCommand(command, {{"ASAN_OPTIONS", "intercept_tls_get_addr=0"}}).out,
              HasSubstr(Place("in Ring")));
}

TEST_F(Sample, NoticesAnotherBuildId) {
  Build("g++ -O2 -g");
  Shell("touch -d yesterday sample");
  ExpectWholeStory();
  Build("g++ -O2 -g -Wl,--build-id=0x11223344");
  ExpectNoNames(FileState::kChanged);
}

TEST_F(Sample, NoticesAnotherTimeOrSizeWithoutBuildId) {
  Build("g++ -O2 -g -Wl,--build-id=none");
  DescribeBySizeAndTime();
  EXPECT_EQ(symbolizer_.StateOf(module_), FileState::kSame);
  Shell("cp -p sample original; echo >>sample; touch -r original sample");
  ExpectNoNames(FileState::kChanged);
  Shell("cp original sample; touch -d yesterday sample");
  ExpectNoNames(FileState::kChanged);
}

TEST_F(Sample, SurvivesWhatIsNoElfFile) {
  ExpectNoNames(FileState::kMissing);
  for (const char* script :
       {"mkfifo sample", "mkdir sample", "ln -s /dev/zero sample", ": >sample", "ls / >sample"}) {
    SCOPED_TRACE(script);
    Shell(Cat("rm -rf sample; ", script));
    ExpectNoNames(FileState::kChanged);
  }
}

TEST_F(Sample, SurvivesTruncationWhileInUse) {
  Build("g++ -O2 -g");
  ExpectWholeStory();
  for (uintmax_t size = fs::file_size(module_.path) - 1; size > 0; size /= 2) {
    fs::resize_file(module_.path, size);
    ExpectNoNames(FileState::kChanged);
  }
}

TEST_F(Sample, SurvivesTruncationOfItsDebugFile) {
  Build("g++ -O2 -g");
  Shell(Cat(kSplit, "objcopy --add-gnu-debuglink=sample.debug sample"));
  ExpectWholeStory();
  Shell(": >sample.debug");
  EXPECT_EQ(symbolizer_.FramesAt(module_, in_ring_)[0].line, 0);
}

TEST_F(Sample, SurvivesRandomDamage) {
  Build("g++ -O2 -g");
  const std::string original = ReadFile(module_.path);
  std::mt19937 random(1);
  int with_lines = 0;
  constexpr int kRounds = 1000;
  for (int round = 0; round < kRounds; ++round) {
    std::string damaged = original;
    for (int hit = 0; hit < 30; ++hit) damaged[random() % damaged.size()] = random();
    fs::remove(module_.path);
    WriteFile(module_.path, damaged);
    const std::vector<SourceFrame> frames = Symbolizer().FramesAt(module_, in_ring_);
    ASSERT_FALSE(frames.empty());
    with_lines += frames[0].line != 0;
  }
  // The damage must neither stop every reading at the door, nor miss what is read.
  EXPECT_GT(with_lines, 0);
  EXPECT_LT(with_lines, kRounds);
}

TEST(RangeIndex, FindsOnlyRangesThatHoldTheAddress) {
  RangeIndex<char> index;
  index.Add(20, 30, 'b');
  index.Add(10, 50, 'a');
  index.Add(60, 60, 'c');
  index.Finish();
  std::string found;
  for (const uint64_t address : {9, 10, 20, 29, 30, 49, 50, 60}) {
    const char* value = index.Find(address);
    found += value != nullptr ? *value : '-';
  }
  EXPECT_EQ(found, "-abbaa--");
}

TEST(Paths, JoinsPathsOfAnotherMachine) {
  EXPECT_EQ(symbols::JoinPath("/absent/build", "../src/./a.cu"), "/absent/src/a.cu");
  EXPECT_EQ(symbols::JoinPath("/absent", "/other//a.h"), "/other/a.h");
  EXPECT_EQ(symbols::JoinPath("", "../../a.h"), "../../a.h");
}

TEST(Demangle, LeavesOtherNamesAlone) {
  EXPECT_EQ(Demangle("_Z4ropeIfEvPT_"), "void rope<float>(float*)");
  for (const char* name : {"", "f", "triton_poi_fused_0", "_Z", "_Z99short"}) {
    EXPECT_EQ(Demangle(name), name);
  }
}

}  // namespace
}  // namespace gpuguard::test

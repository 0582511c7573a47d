// The installed product, used as the manual says.

#include <filesystem>

#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

class Installed : public Guarded {
 protected:
  void SetUp() override {
    const Result result = RunCommand(
        {"meson", "install", "-C", BuildPath(""), "--no-rebuild", "--destdir", root_.path()});
    ASSERT_EQ(result.status, 0) << result.out << result.err;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(root_.path())) {
      if (entry.is_regular_file()) files_[entry.path().filename()] = entry.path();
    }
  }

  // In `script`, `pc` is pkg-config, told where the files went.
  Result Shell(const std::string& script) const {
    const std::string header = files_.at("gpuguard.h");
    return RunCommand(
        {"sh", "-ec",
         "pc() { pkg-config --define-variable=prefix=\"$PREFIX\" \"$@\"; }; " + script},
        {{"PKG_CONFIG_PATH", std::filesystem::path(files_.at("gpuguard.pc")).parent_path()},
         {"PREFIX", header.substr(0, header.rfind("/include/"))},
         {"TOOLKIT", TOOLKIT},
         {"SOURCE", SourcePath("docs/examples/catch_oom.cu")},
         {"OUT", folder_ / "program"}});
  }

  TempDir root_;
  std::map<std::string, std::string> files_;
};

TEST_F(Installed, HoldsTheProductAndNothingOfTheSimulator) {
  Names names;
  for (const auto& [name, path] : files_) names.push_back(name);
  EXPECT_THAT(names, ElementsAre("gpuguard", "gpuguard-relink.pc", "gpuguard.h", "gpuguard.pc",
                                 "gpuguardConfig.cmake", "gpuguardConfigVersion.cmake",
                                 "gpuguard_relink.rsp", "gpuguard_selftest.so", "libgpuguard.so",
                                 "libgpuguard_relink.a"));
  EXPECT_EQ(Shell("pc --libs gpuguard").out, "\n");
  EXPECT_EQ(Shell("pc --variable=preload gpuguard").out, files_["libgpuguard.so"] + "\n");
  EXPECT_THAT(RunCommand({files_["gpuguard"], "--help"}).out, HasSubstr("GPUGUARD_SYNC_TIMEOUT"));
}

TEST_F(Installed, TheHeaderIsCleanCxx11WithOrWithoutExceptions) {
  const Result result = Shell(
      "for flag in -fexceptions -fno-exceptions; do for cxx in g++ clang++; do"
      "  echo 'int main() { return gpuguard::set_oom_handler(nullptr) != nullptr; }' |"
      "    $cxx -std=c++11 -Wall -Wextra -Wpedantic -Werror $flag $(pc --cflags gpuguard)"
      "      -include gpuguard/gpuguard.h -x c++ - -o \"$OUT\";"
      "  \"$OUT\"; "
      "done; done");
  EXPECT_EQ(result.status, 0) << result.err;
}

// NVIDIA's own static runtime cannot start on the simulator, so this goes as far as its first
// error.
TEST_F(Installed, TheArchiveLinksWithNvidiasStaticRuntime) {
  for (const char* build :
       {"\"$TOOLKIT/bin/nvcc\" $(pc --cflags gpuguard) \"$SOURCE\" -o \"$OUT\""
        "  $(pc --variable=nvcc_flags gpuguard-relink)",
        "echo 'int cudaMalloc(void**, long); int main() { void* p; return cudaMalloc(&p, 1); }' |"
        "  gcc -x c - -o \"$OUT\" $(pc --libs gpuguard-relink) -L\"$TOOLKIT/lib\" -lcudart_static"
        "  -lstdc++ -ldl -lpthread -lrt"}) {
    const Result built = Shell(build);
    ASSERT_EQ(built.status, 0) << built.err;
    const Environment no_gpu = {{"CUDA_VISIBLE_DEVICES", "-1"}};
    const Result plain = RunCommand({folder_ / "program"}, no_gpu);
    const Result guarded = RunCommand({folder_ / "program"}, Preloaded(no_gpu));
    EXPECT_EQ(guarded.status, plain.status);
    EXPECT_EQ(guarded.out, plain.out);
    EXPECT_EQ(EventsOfKind("alloc").at(0)["api"], "cudaMalloc");
  }
}

}  // namespace
}  // namespace gpuguard::test

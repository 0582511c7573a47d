#include "cli/commands/read_limits.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "log/reader.h"
#include "tests/support/process.h"

namespace gpuguard::test {
namespace {

using testing::ExitedWithCode;

TEST(ReadLimits, EndsACommandThatTakesTooLong) {
  const auto spin = [] {
    cli::ReadLimits limits("slow.gpuguard");
    limits.Allow({.bytes = 1 << 30, .seconds = 1});
    while (clock() < CLOCKS_PER_SEC * 60) {
    }
  };
  EXPECT_EXIT(spin(), ExitedWithCode(2), "slow.gpuguard: it needs more than 1 s of CPU time");
}

TEST(ReadLimits, NamesALogThatShrinksWhileItIsRead) {
  const TempDir folder;
  const std::string path = folder / "shrinks";
  WriteFile(path, ReadFile(SourcePath("tests/unit/logs/format-2.gpuguard")));
  const auto read = [&] {
    const cli::ReadLimits limits(path);
    const log::Snapshot log = log::ReadFile(path);
    std::filesystem::resize_file(path, 0);
    puts(log.heap.Text(log.header.host).c_str());
  };
  EXPECT_EXIT(read(), ExitedWithCode(2), "shrinks: the file shrank");
}

}  // namespace
}  // namespace gpuguard::test

#include "preload/throw/decode.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <sstream>
#include <string>

#include "tests/support/process.h"

namespace gpuguard::unwind {
namespace {

std::span<const uint8_t> BytesOf(const uint32_t& word) {
  return {reinterpret_cast<const uint8_t*>(&word), sizeof word};
}

TEST(X86Decoder, RejectsAnInstructionThatIsCutShort) {
  const uint8_t call[] = {0xe8, 0x10, 0, 0, 0};
  EXPECT_EQ(X86Decoder::Decode(call).target, reinterpret_cast<uintptr_t>(call) + 0x15);
  for (size_t size = 0; size < sizeof call; ++size) {
    EXPECT_EQ(X86Decoder::Decode({call, size}).kind, Instruction::kUnknown);
  }
}

#ifdef __x86_64__
// libc has the widest range of instructions at hand, AVX-512 included.
TEST(X86Decoder, MeasuresAllOfLibcAsObjdumpDoes) {
  Dl_info libc{};
  ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc), 0);
  const test::Result listing =
      test::RunCommand({"objdump", "-d", "-j", ".text", "--insn-width=15", libc.dli_fname});
  std::istringstream lines(listing.out);
  size_t checked = 0;
  for (std::string line; std::getline(lines, line);) {
    const size_t first_tab = line.find(":\t");
    const size_t second_tab = line.find('\t', first_tab + 2);
    if (first_tab == std::string::npos || second_tab == std::string::npos) continue;
    const size_t length = (line.find_last_not_of(' ', second_tab - 1) - first_tab) / 3;
    const auto* code = static_cast<const uint8_t*>(libc.dli_fbase) + std::stoul(line, nullptr, 16);
    // objdump folds fwait into the instruction after it.
    if (*code == 0x9b) continue;
    ASSERT_EQ(X86Decoder::Decode({code, 15}).length, length) << line;
    ++checked;
  }
  EXPECT_GT(checked, 100000U);
}
#endif

TEST(Aarch64Decoder, FollowsBranches) {
  const struct {
    uint32_t word;
    Instruction::Kind kind;
    intptr_t distance;
  } cases[] = {
      {0x17fffffe, Instruction::kJump, -8},    // b
      {0x94000004, Instruction::kCall, 16},    // bl
      {0x54ffffc1, Instruction::kBranch, -8},  // b.ne
      {0xb4000060, Instruction::kBranch, 12},  // cbz
      {0x3707ffe0, Instruction::kBranch, -4},  // tbnz
  };
  for (const auto& each : cases) {
    const Instruction instruction = Aarch64Decoder().Decode(BytesOf(each.word));
    EXPECT_EQ(instruction.kind, each.kind) << each.word;
    EXPECT_EQ(instruction.target, reinterpret_cast<uintptr_t>(&each.word) + each.distance);
  }
}

TEST(Aarch64Decoder, FindsTheSlotOfAPltEntry) {
  // adrp x16, .+0x1000; ldr x17, [x16, #24]; add x16, x16, #24; br x17
  alignas(16) const uint32_t entry[] = {0xb0000010, 0xf9400e11, 0x91006210, 0xd61f0220};
  Aarch64Decoder decoder;
  Instruction last;
  for (const uint32_t& word : entry) last = decoder.Decode(BytesOf(word));
  EXPECT_EQ(last.kind, Instruction::kJump);
  EXPECT_EQ(last.slot, (reinterpret_cast<uintptr_t>(entry) & ~uintptr_t{0xfff}) + 0x1018);
}

}  // namespace
}  // namespace gpuguard::unwind

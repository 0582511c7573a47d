// Tables that no compiler writes. Each must come out as "do not throw".

#include "preload/throw/lsda.h"

#include <gtest/gtest.h>

#include <vector>

namespace gpuguard::unwind {
namespace {

using Bytes = std::vector<uint8_t>;

Action::Kind ActionIn(const Bytes& table) {
  Elf64_Phdr segment{};
  segment.p_type = PT_LOAD;
  segment.p_flags = PF_R;
  segment.p_vaddr = reinterpret_cast<uintptr_t>(table.data());
  segment.p_memsz = table.size();
  const Module module({.segments = {&segment, 1}});
  const FrameEntry entry{.begin = 0x1000, .end = 0x1100, .lsda = segment.p_vaddr};
  return Lsda(module, entry).FindAction(0x1001, nullptr, TypeIdentity::kByName).kind;
}

// One call with one action, and one type of 32 bits.
Bytes Table(uint8_t filter, uint8_t next_action, uint8_t type, uint8_t type_encoding = 0x03) {
  return {0xff, type_encoding, 12, 0x01, 4, 0, 16, 32, 1, filter, next_action, type, 0, 0, 0};
}

TEST(Lsda, ReadsASoundTable) {
  EXPECT_EQ(ActionIn(Table(1, 0, 0)), Action::kCatch);
  EXPECT_EQ(ActionIn(Table(0, 0, 0)), Action::kCleanUp);
}

TEST(Lsda, StopsAtTheEndOfTheSegment) {
  const Bytes whole = Table(1, 0, 0);
  for (auto end = whole.begin() + 1; end != whole.end(); ++end) {
    EXPECT_EQ(ActionIn({whole.begin(), end}), Action::kTerminate) << end - whole.begin();
  }
  EXPECT_EQ(ActionIn(Table(63, 0, 0)), Action::kTerminate);
}

TEST(Lsda, LeavesAChainOfActionsThatIsALoop) {
  EXPECT_EQ(ActionIn(Table(0, 0x7f, 0)), Action::kTerminate);
}

TEST(Lsda, FollowsNoPointerOutOfTheLoadedModules) {
  EXPECT_EQ(ActionIn(Table(1, 0, 8)), Action::kTerminate);
  EXPECT_EQ(ActionIn(Table(1, 0, 8, 0x83)), Action::kTerminate);
}

}  // namespace
}  // namespace gpuguard::unwind

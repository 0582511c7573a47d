#include "preload/stacks/trail.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <vector>

namespace gpuguard::stacks {
namespace {

Trail TrailThrough(const uint64_t* words, size_t count) {
  Trail trail;
  for (size_t i = 0; i < count; ++i) trail.Add(reinterpret_cast<uintptr_t>(&words[i]), words[i]);
  return trail;
}

TEST(TrailCheck, FindsTheFirstWordThatHasChangedAmongMoreThanOneCallTakes) {
  std::vector<uint64_t> words(2500, 7);
  TrailCheck check;
  check.Add(TrailThrough(words.data(), words.size()));
  EXPECT_TRUE(check.AllHold());
  for (const size_t changed : {2499, 1024, 1023, 0}) {
    ++words[changed];
    EXPECT_EQ(check.Run(), changed);
  }
}

TEST(TrailCheck, StopsAtMemoryThatHasBeenUnmapped) {
  void* page = mmap(nullptr, 16, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(page, MAP_FAILED);
  const uint64_t kept = 1;
  TrailCheck check;
  check.Add(TrailThrough(&kept, 1));
  check.Add(TrailThrough(static_cast<const uint64_t*>(page), 2));
  check.Add(TrailThrough(&kept, 1));
  ASSERT_EQ(check.Run(), 4U);
  ASSERT_EQ(munmap(page, 16), 0);
  EXPECT_LE(check.Run(), 1U);
}

}  // namespace
}  // namespace gpuguard::stacks

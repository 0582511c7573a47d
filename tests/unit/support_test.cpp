#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <mutex>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "base/dynamic_section.h"
#include "base/spin_lock.h"
#include "base/thread_cache.h"

namespace gpuguard {
namespace {

TEST(ThreadCache, GrowsToItsLimitAndNeverGivesAnotherKeysAnswer) {
  ThreadCache<uint64_t> cache;
  for (uint64_t key = 1; key <= 30'000; ++key) cache.Add(key << 12, key);
  for (uint64_t key = 1; key <= 30'000; ++key) {
    ASSERT_THAT(cache.Find(key << 12), testing::Pointee(key));
    ASSERT_EQ(cache.Find((key << 12) + 1), nullptr);
  }
  for (uint64_t key = 1; key <= 3000; ++key) cache.Add(2 * key + 1, key);
  EXPECT_EQ(cache.Find(1 << 12), nullptr);
  EXPECT_THAT(cache.Find(6001), testing::Pointee(3000));
}

TEST(DynamicSection, IsReadWhereverItsObjectWasLinkedFor) {
  static constexpr char kStrings[] = "\0linux-vdso.so.1";
  const auto loaded = reinterpret_cast<uintptr_t>(kStrings);
  const auto soname = [](uintptr_t bias, uintptr_t strings) {
    const Elf64_Dyn entries[] = {{DT_STRTAB, {strings}}, {DT_SONAME, {1}}, {DT_NULL, {0}}};
    return DynamicSection(bias, entries).Soname();
  };
  constexpr uintptr_t kUnderGvisor = 0xffffffffff700200;
  for (const uintptr_t linked : {uintptr_t{0x200}, loaded, kUnderGvisor}) {
    EXPECT_EQ(soname(loaded - linked, linked), "linux-vdso.so.1") << "left alone by the loader";
  }
  for (const uintptr_t linked : {uintptr_t{0x200}, loaded, loaded + 0x1000}) {
    EXPECT_EQ(soname(loaded - linked, loaded), "linux-vdso.so.1") << "relocated";
  }
}

TEST(SpinLock, LetsOneThreadInAtATime) {
  SpinLock lock;
  uint64_t count = 0;
  std::vector<std::thread> threads(8);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 20'000; ++i) {
        const std::lock_guard held(lock);
        const uint64_t before = count;
        if (i % 2'000 == 0) std::this_thread::yield();
        count = before + 1;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(count, 160'000);
}

TEST(QuickClock, KeepsToTheSystemsClock) {
  constexpr uint64_t kSlackNs = 20'000;
  QuickClock clock;
  for (int i = 0; i < 500'000; ++i) {
    const uint64_t before = Now(CLOCK_REALTIME);
    const uint64_t now = clock.Now();
    ASSERT_GE(now + kSlackNs, before);
    ASSERT_LE(now, Now(CLOCK_REALTIME) + kSlackNs);
  }
}

}  // namespace
}  // namespace gpuguard

#include "model/ledger.h"

#include <gmock/gmock.h>

#include "analysis/diagnose/diagnose.h"
#include "analysis/diagnose/holdings.h"
#include "hooks/array_size.h"
#include "model/libraries.h"
#include "tests/unit/memory_log.h"

namespace gpuguard::test {
namespace {

using enum Op;
using log::Memory;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr uint64_t kMillisecond = 1'000'000;

class LedgerTest : public testing::Test {
 protected:
  log::Event Enter(Op op, uint64_t address, uint64_t bytes = 0, Memory memory = {}) {
    log::Event event{.start_ns = now_,
                     .end_ns = now_,
                     .address = address,
                     .bytes = bytes,
                     .site = {site_, 0},
                     .device = device_,
                     .flags = log::kReturned,
                     .op = op,
                     .memory = memory};
    log_.Append(event);
    return event;
  }
  void Return(const log::Event& event, const Call& call = {}) {
    ledger_.Record(call, event, {1, 0, ledger_.BlockAt(event)});
  }
  void Allocate(uint64_t address, uint64_t bytes, Memory memory = Memory::kDevice) {
    Return(Enter(kAlloc, address, bytes, memory));
  }
  void Free(uint64_t address, Memory memory = {}) { Return(Enter(kFree, address, 0, memory)); }
  void Map(uint64_t address, uint64_t bytes, uint64_t handle) {
    log::Event event = Enter(kMap, address, bytes);
    event.source = handle;
    Return(event);
  }
  uint64_t Held() const { return ledger_.BytesOn(Vendor::kCuda, 0); }
  std::vector<diagnose::LeakFinding> Leaks() { return diagnose::FindLeaks(log_.Read()); }

  MemoryLog log_;
  Ledger& ledger_ = log_.ledger;
  log::Ref site_ = 8;
  int16_t device_ = 0;
  uint64_t now_ = 1;
};

TEST_F(LedgerTest, HoldersAreSummedBySiteOnTheDeviceThatFailed) {
  Allocate(0x1000, 30);
  Allocate(0x2000, 30);
  site_ = 16;
  Allocate(0x3000, 50);
  Allocate(0x4000, 900, Memory::kPinned);
  log::Oom oom{.call = Enter(kAlloc, 0, 1, Memory::kDevice)};
  device_ = 1;
  Allocate(0x5000, 900);
  log::Shortage shortage;
  ledger_.accounts().FindHolders(oom, shortage);
  EXPECT_EQ(oom.held_bytes, 110);
  EXPECT_EQ(oom.holders[0].bytes, 60);
  EXPECT_EQ(oom.holders[0].blocks, 2);
  EXPECT_EQ(oom.holders[1].site.native, 16);
  EXPECT_EQ(oom.holders[2].blocks, 0);
  ledger_.EndContext(1, {});
  EXPECT_EQ(Held(), 0);
}

TEST_F(LedgerTest, AFreeThatReturnsLateSparesTheAddresssNextOwner) {
  Allocate(0x1000, 30);
  const log::Event free = Enter(kFree, 0x1000);
  const uint64_t being_freed = ledger_.BlockAt(free);
  Allocate(0x1000, 70);
  ledger_.Record({}, free, {1, 0, being_freed});
  EXPECT_EQ(Held(), 70);
}

TEST_F(LedgerTest, MappedMemoryOutlivesItsHandle) {
  Allocate(7, 64, Memory::kPhysical);
  Map(0x10000, 64, 7);
  Free(7, Memory::kPhysical);
  EXPECT_EQ(Held(), 64);
  Return(Enter(kUnmap, 0x10000, 64));
  EXPECT_EQ(Held(), 0);
}

TEST_F(LedgerTest, ARetainedHandleKeepsItsMemoryUntilItIsReleasedToo) {
  Allocate(7, 64, Memory::kPhysical);
  Map(0x10000, 64, 7);
  log::Event retain = Enter(kOther, 7, 0, Memory::kPhysical);
  retain.source = 0x10008;
  Return(retain);
  Free(7, Memory::kPhysical);
  Return(Enter(kUnmap, 0x10000, 64));
  Map(0x20000, 64, 7);
  EXPECT_EQ(ledger_.Containing(0x20000)->memory, Memory::kPhysical);
  Return(Enter(kUnmap, 0x20000, 64));
  EXPECT_EQ(Held(), 64);
  Free(7, Memory::kPhysical);
  EXPECT_EQ(Held(), 0);
}

TEST_F(LedgerTest, AChildGraphsAllocationsAreItsParents) {
  enum : Address { kChild = 1, kParent, kExec, kNode };
  const auto change = [this](Address result, Address source, Call call) {
    log::Event event = Enter(kGraph, result, 64);
    event.source = source;
    Return(event, call);
  };
  const Address block = 0x1000;
  change(kNode, 0, {.graph = kChild, .node_allocates = &block});
  change(kNode, kChild, {.edit = GraphEdit::kSetNode, .graph = kParent});
  change(kExec, kParent, {.edit = GraphEdit::kInstantiate});
  EXPECT_EQ(Held(), 0);
  Return(Enter(kGraphLaunch, kExec));
  EXPECT_EQ(Held(), 64);
}

TEST(ArrayBytes, KnowsPlainPackedAndCompressedFormats) {
  const auto bytes = [](int format, unsigned channels) {
    const hooks::ArrayShape shape{16, 16, format, channels};
    return hooks::ArrayBytes(&shape);
  };
  EXPECT_EQ(bytes(0x20, 2), 2048);  // float2
  EXPECT_EQ(bytes(0x91, 4), 128);   // BC1: 16 blocks of 8 bytes
  EXPECT_EQ(bytes(0x9d, 4), 256);   // BC7: 16 blocks of 16 bytes
  EXPECT_EQ(bytes(0xb0, 3), 384);   // NV12: a plane, and half of one
  EXPECT_EQ(bytes(0xc0, 1), 256);   // UNORM_INT8X1
  EXPECT_EQ(bytes(0xcb, 4), 2048);  // SNORM_INT16X4
}

TEST_F(LedgerTest, PhysicalMemoryOfTheHostIsNotTheGpus) {
  Return(Enter(kAlloc, 7, 64, Memory::kPhysical), {.on_host = true});
  Map(0x10000, 64, 7);
  EXPECT_EQ(Held(), 0);
  EXPECT_EQ(ledger_.Containing(0x10000)->memory, Memory::kPinned);
}

TEST_F(LedgerTest, FindsTheBlockThatAnAddressLiesIn) {
  Allocate(0x1000, 0x100);
  Allocate(0x2000, 0x100, Memory::kArray);
  EXPECT_EQ(ledger_.Containing(0x10ff)->address, 0x1000);
  for (const uint64_t outside : {0xfff, 0x1100, 0x2000}) {
    EXPECT_EQ(ledger_.Containing(outside), nullptr) << outside;
  }
  Allocate(7, 64, Memory::kPhysical);
  Map(0x3000, 64, 7);
  Free(0x1000);
  EXPECT_EQ(ledger_.Containing(0x1000), nullptr);
  EXPECT_EQ(ledger_.Containing(0x3008)->bytes, 64);
}

TEST_F(LedgerTest, AHandleThatIsOpenedAgainNeedsAnotherClose) {
  for (int i = 0; i < 40; ++i) Allocate(0x1000, 64, Memory::kIpc);
  ASSERT_EQ(Leaks().size(), 1);
  EXPECT_EQ(Leaks()[0].blocks(), 39);
  for (int i = 0; i < 39; ++i) Free(0x1000);
  EXPECT_NE(ledger_.Containing(0x1000), nullptr);
  Free(0x1000);
  EXPECT_EQ(ledger_.Containing(0x1000), nullptr);
  EXPECT_THAT(Leaks(), IsEmpty());
}

TEST_F(LedgerTest, BlocksThatComeWithPausesBetweenAreALeak) {
  for (uint64_t i = 1; i <= 100; ++i, now_ += 10 * kMillisecond) Allocate(i << 12, 64);
  EXPECT_EQ(Leaks().size(), 1);
}

TEST_F(LedgerTest, ALargePoolTakesTimeButIsNoLeak) {
  for (uint64_t i = 1; i <= 10'000; ++i, now_ += kMillisecond / 10) Allocate(i << 12, 64);
  EXPECT_THAT(Leaks(), IsEmpty());
}

TEST_F(LedgerTest, LoadingWeightsIsNoLeak) {
  for (uint64_t i = 1; i <= 100; ++i, now_ += 10 * kMillisecond) {
    Allocate(i << 12, 64);
    Return(Enter(kCopy, i << 12, 64));
  }
  EXPECT_THAT(Leaks(), IsEmpty());
}

TEST_F(LedgerTest, ALargeSiteGetsIntoAFullTable) {
  for (site_ = 8; site_ < 100; ++site_) Allocate(uint64_t{site_} << 12, 1);
  Allocate(0x1000, 500);
  const log::Snapshot log = log_.Read();
  const auto places = diagnose::FindHoldings(log::ReadUsage(log).value_or(log::Usage()), log);
  ASSERT_EQ(places.size(), 1);
  EXPECT_EQ(places[0].total.held.bytes, 592);
  EXPECT_EQ(places[0].sites[0].account.held.bytes, 500);
  EXPECT_THAT(diagnose::Notices(log), ElementsAre(HasSubstr("no room for some smaller sites")));
}

TEST_F(LedgerTest, WhatDoesNotFitIsOwnedUpTo) {
  const uint64_t listed = log_.writer.allocations().size();
  uint64_t count = 0;
  while (count < listed + 3) Allocate(++count << 12, 1);
  EXPECT_THAT(diagnose::Notices(log_.Read()),
              ElementsAre(HasSubstr("live allocations (3 dropped)")));
  while (count < 32 * listed) Allocate(++count << 12, 1);
  EXPECT_TRUE(ledger_.complete());
  Allocate(++count << 12, 2048);
  EXPECT_FALSE(ledger_.complete());
  EXPECT_EQ(Held(), 32 * listed);
  EXPECT_THAT(diagnose::Notices(log_.Read()).back(),
              HasSubstr("1 more block of 2 KiB in all went untracked"));
}

TEST(Libraries, ThatMaskAFailureAreKnownByFileOrByEntry) {
  EXPECT_EQ(FindMaskingLibrary("/lib/libcudnn_graph.so.9", "")->name, "cuDNN");
  EXPECT_EQ(FindMaskingLibrary("/bin/app", "ncclCommInitRank")->name, "NCCL");
  EXPECT_EQ(FindMaskingLibrary("/libnccl/app", "cublas_setup"), nullptr);
}

}  // namespace
}  // namespace gpuguard::test

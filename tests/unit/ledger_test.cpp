#include "guard/ledger.h"

#include <gmock/gmock.h>

#include "diagnose/diagnose.h"
#include "tests/unit/memory_log.h"

namespace gpuguard::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Ledger : public testing::Test {
 protected:
  log::Event Block(uint64_t address, uint64_t bytes, log::Ref site,
                   log::Memory memory = log::Memory::kDevice, int16_t device = 0) {
    return {.sequence = ++sequence_,
            .address = address,
            .bytes = bytes,
            .site = {site, 0},
            .device = device,
            .memory = memory};
  }
  log::Oom Holders() {
    log::Oom oom{.call = Block(0, 1, 0)};
    ledger_.FindHolders(oom);
    return oom;
  }

  MemoryLog log_;
  guard::Ledger& ledger_ = log_.ledger;
  uint64_t sequence_ = 0;
};

TEST_F(Ledger, HoldersAreSummedBySiteOnTheDeviceThatFailed) {
  ledger_.Allocate(Block(0x1000, 30, 8), 1);
  ledger_.Allocate(Block(0x2000, 30, 8), 1);
  ledger_.Allocate(Block(0x3000, 50, 16), 1);
  ledger_.Allocate(Block(0x4000, 900, 24, log::Memory::kPinned), 1);
  ledger_.Allocate(Block(0x5000, 900, 32, log::Memory::kDevice, 1), 2);
  const log::Oom oom = Holders();
  EXPECT_EQ(oom.held_bytes, 110);
  EXPECT_EQ(oom.holders[0].bytes, 60);
  EXPECT_EQ(oom.holders[0].blocks, 2);
  EXPECT_EQ(oom.holders[1].site.native, 16);
  EXPECT_EQ(oom.holders[2].blocks, 0);
  ledger_.EndContext(1, {});
  EXPECT_EQ(Holders().held_bytes, 0);
}

TEST_F(Ledger, AFreeThatReturnsLateSparesTheAddresssNextOwner) {
  const log::Event first = Block(0x1000, 30, 8);
  ledger_.Allocate(first, 1);
  const uint64_t being_freed = ledger_.BlockAt(first);
  ledger_.Allocate(Block(0x1000, 70, 8), 1);
  ledger_.Free(first, being_freed);
  EXPECT_EQ(Holders().held_bytes, 70);
}

TEST_F(Ledger, MappedMemoryOutlivesItsHandle) {
  const log::Event handle = Block(7, 64, 8, log::Memory::kPhysical);
  ledger_.Allocate(handle, 1);
  log::Event mapping = Block(0x10000, 64, 8, log::Memory::kNone);
  mapping.source = 7;
  ledger_.Map(mapping);
  ledger_.Free(handle, ledger_.BlockAt(handle));
  EXPECT_EQ(Holders().held_bytes, 64);
  ledger_.Unmap(mapping);
  EXPECT_EQ(Holders().held_bytes, 0);
}

TEST_F(Ledger, WhatDoesNotFitIsOwnedUpTo) {
  for (uint64_t i = 1; i <= log_.writer.allocations().size() + 3; ++i) {
    ledger_.Allocate(Block(i << 12, 1, 8), 1);
  }
  EXPECT_THAT(diagnose::Notices(log_.Read()),
              ElementsAre(HasSubstr("live allocations (3 dropped)")));
}

}  // namespace
}  // namespace gpuguard::test

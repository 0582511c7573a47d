#include <gmock/gmock.h>

#include <random>

#include "diagnose/diagnose.h"
#include "guard/ledger.h"
#include "report/text.h"
#include "support/text.h"
#include "tests/support/process.h"
#include "tests/unit/memory_log.h"

namespace gpuguard::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string WholeReport(const log::Snapshot& log) {
  symbols::Symbolizer symbolizer;
  report::SiteNamer namer(symbolizer, log.heap, 0);
  std::string text = Join(diagnose::Notices(log), "\n") + "\n";
  for (const diagnose::Finding& finding : diagnose::Diagnose(log)) {
    text += report::FindingText(finding, log, namer, report::Length::kFull);
  }
  return text;
}

TEST(Log, TheRingKeepsTheNewestEventsInOrder) {
  MemoryLog log;
  log.Poll(5000);
  const log::Snapshot read = log.Read();
  const log::Section& ring = read.header.sections[log::kEvents];
  ASSERT_EQ(read.events.size(), ring.capacity);
  EXPECT_EQ(read.events.front().sequence, 5001 - ring.capacity);
  EXPECT_EQ(read.events.back().sequence, 5000);
  EXPECT_EQ(ring.dropped, 5000 - ring.capacity);
}

TEST(Log, ACallThatOutlastsTheRingIsStillCompleted) {
  MemoryLog log;
  log::Event blocked{.site = {}, .op = log::Op::kDeviceSync};
  log.writer.Append(blocked);
  log.Poll(5000);
  EXPECT_EQ(diagnose::OpenCalls(log.Read()).size(), 1);
  blocked.flags = log::kReturned;
  blocked.status = 700;
  log.writer.Update(blocked);
  EXPECT_EQ(log.Read().events.front().status, 700);
}

TEST(Log, AFullHeapDropsStacksButKeepsRoomForNames) {
  MemoryLog log;
  log::HeapWriter& heap = log.writer.heap();
  const log::Ref file = heap.AddStackText("a.py");
  log::Ref stack = log::kNone;
  for (uint32_t line = 1; stack != log::kDropped; ++line) {
    stack = heap.Add(log::PythonRecord{log::kNone, file, file, line});
  }
  const log::Ref known = heap.Add(log::PythonRecord{log::kNone, file, file, 1});
  const log::Ref name = heap.AddText("a late kernel");
  const log::Snapshot read = log.Read();
  EXPECT_THAT(read.heap.Python(known).frames, ElementsAre(PythonFrame{"a.py", "a.py", 1}));
  EXPECT_EQ(read.heap.Text(name), "a late kernel");
  EXPECT_THAT(diagnose::Notices(read), ElementsAre(HasSubstr("no room for some call sites")));
}

TEST(Log, NoticesAreKeptOnceAndInOrder) {
  MemoryLog log;
  EXPECT_TRUE(log.writer.heap().AddNotice("first"));
  EXPECT_TRUE(log.writer.heap().AddNotice("second"));
  EXPECT_FALSE(log.writer.heap().AddNotice("first"));
  EXPECT_THAT(diagnose::Notices(log.Read()), ElementsAre("first", "second"));
}

TEST(Log, FormatOneStillOpens) {
  const log::Snapshot log = log::ReadFile(SourcePath("tests/unit/logs/format-1.gpuguard"));
  EXPECT_EQ(log.events.size(), 5);
  EXPECT_EQ(WholeReport(log), ReadFile(SourcePath("tests/unit/logs/format-1.txt")));
}

TEST(Log, DamageIsRefusedOrReadButNeverFatal) {
  const std::string whole = ReadFile(SourcePath("tests/unit/logs/format-1.gpuguard"));
  std::vector<size_t> written;
  for (size_t i = 0; i < whole.size(); ++i) {
    if (whole[i] != 0) written.push_back(i);
  }
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 400; ++round) {
    std::string damaged = whole;
    for (int i = 0; i < 8; ++i) {
      damaged[(written[random() % written.size()] + random() % 4) % whole.size()] =
          static_cast<char>(random());
    }
    try {
      EXPECT_THAT(WholeReport(log::Read(damaged)), testing::Not(HasSubstr("\x1b")));
    } catch (const log::ReadError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, 400);
}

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
  guard::Ledger ledger_{log_.writer.allocations(),
                        log_.writer.header().sections[log::kAllocations]};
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
  ledger_.EndContext(1);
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

#include <gmock/gmock.h>

#include <cstring>
#include <random>

#include "analysis/diagnose/diagnose.h"
#include "analysis/render/text.h"
#include "base/text.h"
#include "tests/support/process.h"
#include "tests/unit/memory_log.h"

namespace gpuguard::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string WholeReport(const log::Snapshot& log) {
  symbols::Symbolizer symbolizer;
  render::SiteNamer namer(symbolizer, log.heap, 0);
  std::string text;
  for (const std::string& notice : diagnose::Notices(log)) text += Printable(notice) + '\n';
  for (const diagnose::Finding& finding : diagnose::Diagnose(log)) {
    text += render::FindingText(finding, log, namer, render::Length::kFull);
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

TEST(Log, FormatTwoStillOpens) {
  const log::Snapshot log = log::ReadFile(SourcePath("tests/unit/logs/format-2.gpuguard"));
  EXPECT_THAT(log.damage, testing::IsEmpty());
  EXPECT_EQ(WholeReport(log), ReadFile(SourcePath("tests/unit/logs/format-2.txt")));
}

TEST(Log, WhatALaterReleaseAddsIsSkipped) {
  MemoryLog later;
  log::Header& header = later.writer.header();
  log::HeapWriter& heap = later.writer.heap();
  heap.Add(static_cast<log::RecordKind>(15), "a record of a new kind");
  const log::Ref api = heap.AddText("cudaNew");
  // Its events are twice as long, and half of their room has gone to a new section.
  log::Section& ring = header.sections[log::kEvents];
  const uint32_t half = ring.capacity / 2 * sizeof(log::Event);
  header.sections.back() = {ring.offset + half, 1, half, half};
  ring = {ring.offset, 2 * sizeof(log::Event), ring.capacity / 4, 3};
  std::fill_n(&later.memory[ring.offset + half], half, 'x');
  for (uint64_t i = 0; i < 3; ++i) {
    const log::Event event{.sequence = i + 1, .start_ns = 1, .bytes = i, .site = {}, .api = api};
    char* slot = &later.memory[ring.offset + i * ring.record_size];
    std::fill_n(slot, ring.record_size, 'x');
    std::memcpy(slot, &event, sizeof event);
  }
  const log::Snapshot log = log::Salvage(later.memory);
  EXPECT_THAT(log.damage, testing::IsEmpty());
  ASSERT_EQ(log.events.size(), 3);
  EXPECT_EQ(log.events[2].bytes, 2);
  EXPECT_EQ(log.heap.Text(log.events[2].api), "cudaNew");
}

class StoredLog : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Format, StoredLog, testing::Values(1, 2));

TEST_P(StoredLog, DamageIsRefusedOrReadButNeverFatal) {
  const std::string whole =
      ReadFile(SourcePath(Cat("tests/unit/logs/format-", GetParam(), ".gpuguard")));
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
      EXPECT_THAT(WholeReport(log::Salvage(damaged)), testing::Not(HasSubstr("\x1b")));
    } catch (const log::ReadError&) {
      ++refused;
    }
  }
  EXPECT_LT(refused, 200);
}

}  // namespace
}  // namespace gpuguard::test

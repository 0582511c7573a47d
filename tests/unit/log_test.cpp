#include <gmock/gmock.h>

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

TEST(Log, ACallThatOutlastsTheRingIsStillCompleted) {
  MemoryLog log;
  log::Event blocked{.site = {}, .op = Op::kDeviceSync};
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
      EXPECT_THAT(WholeReport(log::Salvage(damaged)), testing::Not(HasSubstr("\x1b")));
    } catch (const log::ReadError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, 400);
}

}  // namespace
}  // namespace gpuguard::test

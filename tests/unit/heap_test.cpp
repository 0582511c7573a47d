#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "base/text.h"
#include "log/heap_index.h"
#include "tests/unit/memory_log.h"

namespace gpuguard::test {
namespace {

using testing::ElementsAre;

struct Heap : testing::Test, MemoryLog {
  // A call from a file that has never been seen, beneath one that always is.
  log::Ref CallFromNewCode(const std::string& file) {
    const log::Ref main = heap.AddText("main.py");
    const log::Ref outer = heap.Add(log::PythonRecord{log::kNone, main, main, 1});
    log::Event event{
        .site = {.python = heap.Add(log::PythonRecord{outer, heap.AddText(file), main, 2})},
        .flags = log::kReturned};
    Append(event);
    return event.site.python;
  }
  void Churn() {
    for (int i = 0; i < 5000; ++i)
      CallFromNewCode(Cat("generated ", ++files, std::string(100, 'x')));
  }
  // As another process sees it.
  std::shared_ptr<log::HeapIndex> Index() {
    auto index = std::make_shared<log::HeapIndex>();
    const auto bytes = writer.Table<char>(log::kHeap);
    index->Add({bytes.data(), bytes.size()}, writer.header().heap_tail,
               writer.header().sections[log::kHeap].used);
    return index;
  }

  log::HeapWriter& heap = writer.heap();
  int files = 0;
};

TEST_F(Heap, TheNewestSiteIsWholeWhateverCameBefore) {
  std::mt19937 random(1);
  for (int i = 0; i < 3000; ++i) {
    const std::string file = Cat(i, std::string(random() % (i % 50 == 0 ? 8000 : 300), 'x'));
    const log::Ref site = CallFromNewCode(file);
    const auto whole =
        ElementsAre(PythonFrame{file, "main.py", 2}, PythonFrame{"main.py", "main.py", 1});
    ASSERT_THAT(heap.view().Python(site).frames, whole) << i;
    if (i % 7 != 0) continue;
    const auto index = Index();
    ASSERT_FALSE(index->damaged()) << i;
    ASSERT_THAT(log::HeapView(index).Python(site).frames, whole) << i;
  }
  EXPECT_GT(heap.collections(), 10);
  EXPECT_EQ(writer.header().sections[log::kHeap].dropped, 0);
}

TEST_F(Heap, AReaderOfALiveLogFindsWhatIsWrittenWhileItReads) {
  CallFromNewCode("first.py");
  const log::Snapshot log = log::Salvage(writer.memory(), log::Parts::kAll, true);
  for (int i = 0; i < 3000; ++i) {
    if (i == 2000) Churn();
    const std::string file = Cat(i, std::string(i % 300, 'x'));
    ASSERT_THAT(log.heap.Python(CallFromNewCode(file)).frames,
                ElementsAre(PythonFrame{file, "main.py", 2}, PythonFrame{"main.py", "main.py", 1}));
  }
  EXPECT_GT(heap.collections(), 10);
}

TEST_F(Heap, WhatIsReclaimedLeadsNowhereAndNeverToAnotherRecord) {
  const log::Ref name = heap.AddText("an early kernel");
  Churn();
  EXPECT_EQ(heap.view().Text(name), "?");
  EXPECT_EQ(log::HeapView(Index()).Text(name), "?");
}

TEST_F(Heap, FindingsLiveBlocksAndPinsKeepTheirRecords) {
  heap.AddNotice("a notice");
  const log::Ref failed = writer.ooms()[0].call.site.python = CallFromNewCode("failed.py");
  const log::Ref holder = CallFromNewCode("holder.py");
  ledger.Record({},
                {.address = 0x1000,
                 .bytes = 1,
                 .site = {.python = holder},
                 .op = Op::kAlloc,
                 .memory = log::Memory::kDevice},
                {});
  const log::Ref node = heap.AddText("a graph's kernel");
  {
    const log::HeapPin pin(heap, {node});
    Churn();
    const log::HeapView view(Index());
    EXPECT_THAT(view.Notices(writer.header().newest_notice), ElementsAre("a notice"));
    EXPECT_EQ(view.Python(failed).frames.at(0).file, "failed.py");
    EXPECT_EQ(view.Python(holder).frames.at(0).file, "holder.py");
    EXPECT_EQ(heap.AddText("a graph's kernel"), node);
  }
  Churn();
  EXPECT_EQ(heap.view().Text(node), "?");
}

TEST_F(Heap, ARecordThatCanNeverFitIsCountedAndCostsNoOther) {
  const log::Ref name = heap.AddText("kept");
  EXPECT_EQ(heap.AddText(std::string(heap.capacity() / 2, 'x')), log::kDropped);
  EXPECT_EQ(writer.header().sections[log::kHeap].dropped, 1);
  EXPECT_EQ(heap.view().Text(name), "kept");
}

TEST_F(Heap, DamageCostsOnlyTheRecordsThatItTouches) {
  const log::Ref first = heap.AddText("the first");
  const log::Ref second = heap.AddText("the second");
  writer.Table<char>(log::kHeap)[sizeof(log::RecordHeader)] ^= 1;
  const auto index = Index();
  EXPECT_TRUE(index->damaged());
  EXPECT_EQ(log::HeapView(index).Text(first), "?");
  EXPECT_EQ(log::HeapView(index).Text(second), "the second");
}

}  // namespace
}  // namespace gpuguard::test

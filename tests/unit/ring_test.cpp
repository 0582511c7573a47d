#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <mutex>
#include <thread>

#include "analysis/diagnose/diagnose.h"
#include "tests/unit/memory_log.h"

namespace gpuguard::test {
namespace {

constexpr size_t kDefaultSize = size_t{16} << 20;

log::Event Append(MemoryLog& log, log::ThreadBuffer& buffer, uint16_t flags = log::kReturned) {
  log::Event event{.site = {}, .flags = flags, .op = Op::kDeviceSync};
  const std::lock_guard lock(buffer.lock);
  log.writer.ring().Append(buffer, event);
  return event;
}

// How many of the newest calls the log holds without a gap.
uint64_t Unbroken(const log::Snapshot& log) {
  uint64_t count = 0;
  const uint64_t newest = log.header.sections[log::kEvents].used;
  while (count < log.events.size() && log.events.rbegin()[count].sequence == newest - count)
    ++count;
  return count;
}

TEST(Ring, ACallThatOutlastsItIsStillCompleted) {
  MemoryLog log;
  log::ThreadBuffer& waiter = log.writer.ring().TakeBuffer();
  log::Event blocked = Append(log, waiter, 0);
  log.Poll(5000);
  EXPECT_EQ(diagnose::OpenCalls(log.Read()).size(), 1);
  blocked.flags = log::kReturned;
  blocked.status = 700;
  log::EventRing::Update(waiter, blocked);
  EXPECT_EQ(log.Read().events.front().status, 700);
}

TEST(Ring, ThreadsThatRaceLeaveNoGapAmongTheNewestCalls) {
  MemoryLog log(kDefaultSize);
  std::vector<std::thread> threads;
  threads.reserve(8);
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([&log, &buffer = log.writer.ring().TakeBuffer()] {
      for (int call = 0; call < 50'000; ++call) Append(log, buffer);
    });
  }
  for (std::thread& thread : threads) thread.join();
  const log::Snapshot read = log.Read();
  const log::Section& ring = read.header.sections[log::kEvents];
  EXPECT_EQ(ring.used, 400'000);
  EXPECT_GE(Unbroken(read), ring.used - ring.dropped);
  EXPECT_GT(ring.used - ring.dropped, ring.capacity / 3);
}

TEST(Ring, MoreIdleThreadsThanChunksLoseNoCall) {
  MemoryLog log;
  for (int thread = 0; thread < 5000; ++thread) Append(log, log.writer.ring().TakeBuffer());
  EXPECT_GT(Unbroken(log.Read()), 300);
}

TEST(Ring, ShortLivedThreadsShareAChunk) {
  MemoryLog log(kDefaultSize);
  for (int thread = 0; thread < 10'000; ++thread) {
    log::ThreadBuffer& buffer = log.writer.ring().TakeBuffer();
    Append(log, buffer);
    buffer.taken = false;
  }
  EXPECT_EQ(Unbroken(log.Read()), 10'000);
}

TEST(Ring, WithEveryChunkInAnOpenCallTheLossIsCounted) {
  MemoryLog log;
  const log::Section& ring = log.writer.header().sections[log::kEvents];
  for (size_t thread = 0; thread <= ring.capacity; ++thread)
    Append(log, log.writer.ring().TakeBuffer(), 0);
  EXPECT_EQ(log.Read().events.size(), ring.capacity);
  EXPECT_EQ(ring.dropped, ring.used);
}

TEST(Details, AThreadThatWasIdleForALapOverwritesNothing) {
  MemoryLog log(kDefaultSize);
  log::DetailsWriter& details = log.writer.details();
  log::DetailsSpan idle;
  log::DetailsSpan busy;
  details.Add(idle, 1, 8, "first");
  std::vector<uint64_t> positions(200'000);
  for (uint64_t& position : positions) position = details.Add(busy, 2, 8, "12345678");
  for (int i = 0; i < 10; ++i) details.Add(idle, 1, 8, "later");
  const log::Snapshot read = log.Read();
  const auto at = [&](uint64_t position) {
    return read.details.At(log::DetailsWriter::ForEvent(position), 2, log::DetailsKind::kBytes);
  };
  EXPECT_FALSE(at(positions.front()));
  for (const uint64_t position : std::span(positions).last(80'000)) {
    ASSERT_EQ(at(position).value_or(log::Arguments()).bytes, "12345678");
  }
}

}  // namespace
}  // namespace gpuguard::test

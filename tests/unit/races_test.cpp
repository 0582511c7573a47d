// The detector alone: calls in, races out.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <malloc.h>

#include "log/heap_records.h"
#include "model/races/detector.h"

namespace gpuguard::races {
namespace {

using log::ViolationKind;
using testing::IsEmpty;
using testing::SizeIs;

constexpr Address kBlock = 0x7000'0000'0000;
constexpr Address kPinnedBlock = 0x7100'0000'0000;
constexpr uint64_t kBytes = 4096;

class Races : public testing::Test {
 protected:
  Races() {
    Do("cudaMalloc", Op::kAlloc, 0,
       {.memory = log::Memory::kDevice, .address = kBlock, .bytes = 256 * kBytes});
    Do("cudaMallocHost", Op::kAlloc, 0,
       {.memory = log::Memory::kPinned, .address = kPinnedBlock, .bytes = kBytes});
  }

  // Streams from 1000 on are on a second GPU.
  void Do(const char* name, Op op, uint32_t stream, Call call = {}, const Launch& launch = {}) {
    Api& api = apis_[name] = {op, Vendor::kCuda, Layer::kRuntime, false, ""};
    std::string_view(name).copy(api.name, sizeof api.name - 1);
    call.api = &api;
    call.has_stream = stream != 0;
    const log::Event event{.sequence = ++calls_,
                           .address = call.address,
                           .bytes = call.bytes,
                           .grid = {1, 1, 1},
                           .block = {1, 1, 1},
                           .site = {},
                           .stream = stream,
                           .device = static_cast<int16_t>(stream / 1000),
                           .op = op,
                           .memory = call.memory,
                           .stream_type = log::StreamType::kNonBlocking};
    detector_.Begin(call, event);
    detector_.End(call, event, launch);
  }
  void Set(uint32_t stream, Address address = kBlock, uint64_t bytes = kBytes) {
    Do("cudaMemsetAsync", Op::kSet, stream, {.address = address, .bytes = bytes});
  }
  void Upload(uint32_t stream) {
    Do("cudaMemcpyAsync", Op::kCopy, stream,
       {.address = kBlock, .source = kPinnedBlock, .bytes = kBytes});
  }
  void Read(uint32_t stream, Address address) {
    Do("cudaLaunchKernel", Op::kLaunch, stream, {}, {&reader_, log::BytesIn(address)});
  }
  void Sync(uint32_t stream) { Do("cudaStreamSynchronize", Op::kStreamSync, stream); }
  void Record(uint32_t stream) { Do("cudaEventRecord", Op::kEventRecord, stream, {.address = 8}); }
  void Wait(uint32_t stream) { Do("cudaStreamWaitEvent", Op::kEventWait, stream, {.address = 8}); }
  void Make(Address address, uint64_t bytes) {
    detector_.AllocateTensor({.address = address, .bytes = bytes, .site = {}});
  }
  void Drop(Address address) {
    detector_.FreeTensor({.block = {.address = address, .site = {}}, .site = {}});
  }
  std::vector<Race> Found() { return detector_.TakeRaces(); }

  std::optional<uint64_t> content_ = 1;
  Detector detector_{[this](Address, uint64_t) { return content_; }};
  Signature reader_{"_Z4readPKf", {{0, 8}}};
  std::map<std::string, Api> apis_;
  uint64_t calls_ = 0;
};

TEST_F(Races, AnEventCoversOnlyWhatCameBeforeItsRecord) {
  Set(1);
  Record(1);
  Set(1, kBlock + kBytes);
  Wait(2);
  Set(2);
  EXPECT_THAT(Found(), IsEmpty());
  Set(2, kBlock + 2 * kBytes - 1, 1);
  EXPECT_THAT(Found(), SizeIs(1));
}

TEST_F(Races, ADeviceSyncLeavesOtherGpusRunning) {
  Set(1000);
  Do("cudaDeviceSynchronize", Op::kDeviceSync, 0);
  Set(1);
  EXPECT_THAT(Found(), SizeIs(1));
}

TEST_F(Races, AWaitForAValueMayBeForWorkThatIsSubmittedLater) {
  Do("cuStreamWaitValue32_v2", Op::kSet, 1, {.address = kPinnedBlock, .bytes = 4});
  Set(1);
  Set(2);
  Do("cuStreamWriteValue32_v2", Op::kSet, 2, {.address = kPinnedBlock, .bytes = 4});
  Sync(1);
  Set(3);
  EXPECT_THAT(Found(), IsEmpty());
  Set(1);
  EXPECT_THAT(Found(), SizeIs(1));
}

TEST_F(Races, OrderThatIsNotFollowedIsTakenForReal) {
  Set(1);
  Do("cuCtxWaitEvent", Op::kOther, 0);
  Set(2);
  Do("cudaGraphAddEventRecordNode", Op::kGraph, 0, {.side_events = {8}});
  Wait(3);
  Set(3);
  EXPECT_THAT(Found(), IsEmpty());
}

TEST_F(Races, RowsThatInterleaveDoNotOverlap) {
  Do("cudaMemset2DAsync", Op::kSet, 1, {.address = kBlock, .bytes = kBytes});
  Do("cudaMemset2DAsync", Op::kSet, 2, {.address = kBlock + 64, .bytes = kBytes});
  EXPECT_THAT(Found(), IsEmpty());
}

TEST_F(Races, EachPartOfAFreedTensorKeepsItsUses) {
  Make(kBlock, 3 * kBytes);
  Set(1, kBlock, 3 * kBytes);
  Record(1);
  Wait(2);
  Read(2, kBlock);
  Drop(kBlock);
  Make(kBlock + kBytes, kBytes);
  Set(2, kBlock + kBytes);
  EXPECT_THAT(Found(), IsEmpty());
  for (const auto& [stream, address] : {std::pair(1, kBlock), {3, kBlock + 2 * kBytes}}) {
    Wait(stream);
    Make(address, kBytes);
    Set(stream, address);
    const std::vector<Race> found = Found();
    ASSERT_THAT(found, SizeIs(1));
    EXPECT_EQ(found[0].kind, ViolationKind::kMissingRecordStream);
    EXPECT_EQ(found[0].block.block.bytes, 3 * kBytes);
    EXPECT_EQ(found[0].heir.address, address);
  }
}

TEST_F(Races, ACopysSourceMustLastUntilTheHostHasWaited) {
  Upload(1);
  Sync(1);
  content_ = 2;
  Upload(1);
  Sync(2);
  EXPECT_THAT(Found(), IsEmpty());
  content_.reset();
  Sync(1);
  EXPECT_EQ(Found().at(0).kind, ViolationKind::kHostWrite);
}

TEST_F(Races, MemoryStaysFlatWithoutASingleWait) {
  const auto churn = [this](uint32_t first) {
    for (uint32_t i = first; i < first + 5000; ++i) {
      const Address tensor = kBlock + i % 200 * kBytes;
      Make(tensor, kBytes);
      Wait(1 + i);
      Set(1 + i, tensor);
      Record(1 + i);
      Drop(tensor);
    }
    return mallinfo2().uordblks;
  };
  const size_t before = churn(0);
  EXPECT_LE(churn(5000), before + (64 << 10));
  EXPECT_THAT(Found(), IsEmpty());
}

}  // namespace
}  // namespace gpuguard::races

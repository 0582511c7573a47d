#include <gtest/gtest.h>

#include "tests/unit/memory_log.h"

namespace gpuguard::test {
namespace {

using enum log::StreamType;

struct StreamOrderTest : testing::Test, MemoryLog {
  StreamState& Default(Address handle, ContextId in, uint64_t thread = 1) {
    return *order.Use(Vendor::kCuda, handle, in, 0, thread);
  }
};

TEST_F(StreamOrderTest, AWaitDoesNotCoverWorkSubmittedAfterItBegan) {
  StreamState& stream = NewStream();
  Submit(stream, "before");
  VectorClock wait;
  order.AddStream(stream, wait);
  Submit(stream, "during");
  order.Prove(wait);
  EXPECT_EQ(stream.record->proved, 1);
}

TEST_F(StreamOrderTest, NorWorkWhoseCallHasNotReturnedOrAnyAfterIt) {
  StreamState& stream = NewStream();
  stream.BeginWork();
  Submit(stream, "overtook it");
  Sync(stream);
  EXPECT_EQ(stream.record->proved, 0);
  order.EndWork(stream);
  Sync(stream);
  EXPECT_TRUE(stream.idle());
}

TEST_F(StreamOrderTest, TheLegacyStreamOrdersOnlyBlockingStreamsOfItsContext) {
  StreamState& blocking = NewStream(kBlocking);
  StreamState& non_blocking = NewStream(kNonBlocking);
  StreamState& unknown = Default(0x999, context);
  StreamState& elsewhere = Default(kLegacyStream, order.Identify(Vendor::kCuda, {0x20, 0}));
  for (StreamState* stream : {&blocking, &non_blocking, &unknown, &elsewhere}) Submit(*stream, "k");
  VectorClock ahead;
  order.AddImplicit(Default(kLegacyStream, context), ahead);
  EXPECT_EQ(ahead, (VectorClock{{blocking.id, 1}}));

  VectorClock whole_context;
  order.AddContext(context, whole_context);
  order.Prove(whole_context);
  EXPECT_TRUE(non_blocking.idle());
  EXPECT_FALSE(unknown.idle());
  EXPECT_FALSE(elsewhere.idle());
}

TEST_F(StreamOrderTest, AReusedHandleIsANewStream) {
  StreamState& old = NewStream();
  Submit(old, "k");
  order.Destroy(old);
  Sync(*order.Create(Vendor::kCuda, old.record->handle, kNonBlocking, context, 0));
  EXPECT_FALSE(old.idle());
}

TEST_F(StreamOrderTest, OverlappingRecordsOfOneEventProveNothing) {
  const VectorClock covered = {{NewStream().id, 1}};
  const uint64_t first = order.ResetEvent(5);
  const uint64_t second = order.ResetEvent(5);
  order.SetEvent(5, first, covered, 0);
  order.SetEvent(5, second, covered, 0);
  EXPECT_TRUE(order.FindEvent(5)->covered.empty());
}

TEST_F(StreamOrderTest, NorDoesARecordThatEndsWhileAnEarlierOneIsOpen) {
  const VectorClock covered = {{NewStream().id, 1}};
  const uint64_t open = order.ResetEvent(5);
  order.SetEvent(5, order.ResetEvent(5), covered, 0);
  EXPECT_TRUE(order.FindEvent(5)->covered.empty());
  order.SetEvent(5, open, covered, 0);
  order.SetEvent(5, order.ResetEvent(5), covered, 0);
  EXPECT_EQ(order.FindEvent(5)->covered, covered);
}

TEST_F(StreamOrderTest, OnlyThePrimaryContextCoversAGreenOne) {
  using enum NewContext;
  constexpr Vendor kCuda = Vendor::kCuda;
  const auto define = [this](Address handle, NewContext kind) {
    order.DefineContext(kCuda, {handle, 0}, kind, 0);
    return order.Identify(kCuda, {handle, -1});
  };
  StreamState& green = *order.Create(kCuda, 0x500, kUnknown, define(0x20, kGreen), 0);
  Submit(green, "k");
  const auto covers = [this](ContextId synced) {
    VectorClock covered;
    order.AddContext(synced, covered);
    return !covered.empty();
  };
  EXPECT_FALSE(covers(define(0x30, kSeparate)));
  EXPECT_TRUE(covers(context));
  EXPECT_TRUE(covers(define(0x40, kAlias)));
  // Of two contexts whose making was missed, neither is known to be the primary one.
  EXPECT_FALSE(covers(order.Identify(kCuda, {0x50, 0})));
}

TEST_F(StreamOrderTest, AnEventThatAGraphMayRecordProvesNothingUntilItsHandleIsReused) {
  const VectorClock covered = {{NewStream().id, 1}};
  order.ShareEvent(5);
  order.SetEvent(6, order.ResetEvent(6), {}, 1);
  for (const Address event : {5, 6}) {
    order.SetEvent(event, order.ResetEvent(event), covered, 0);
    EXPECT_TRUE(order.FindEvent(event)->covered.empty());
    order.CreateEvent(event);
    order.SetEvent(event, order.ResetEvent(event), covered, 0);
    EXPECT_EQ(order.FindEvent(event)->covered, covered);
  }
}

TEST_F(StreamOrderTest, DestroyingTheStreamThatBeganACaptureEndsItForThoseThatJoined) {
  StreamState& origin = NewStream();
  StreamState& joined = NewStream();
  StreamState& also_joined = NewStream();
  order.BeginCapture(origin);
  joined.capture = also_joined.capture = origin.capture.load();
  order.Destroy(also_joined);
  EXPECT_NE(joined.capture, 0);
  order.Destroy(origin);
  EXPECT_EQ(joined.capture, 0);
}

TEST_F(StreamOrderTest, AStalledStreamIsWaitedForAgainOnceTheProgramHasDrainedIt) {
  StreamState& stream = NewStream();
  Submit(stream, "slow");
  stream.Stall();
  EXPECT_TRUE(stream.stalled());
  Sync(stream);
  Submit(stream, "next");
  EXPECT_FALSE(stream.stalled());
}

TEST_F(StreamOrderTest, WhatAStreamWaitsForIsForgottenOnceProved) {
  StreamState& first = NewStream();
  StreamState& second = NewStream();
  StreamState& waiter = NewStream();
  for (StreamState* stream : {&first, &first, &second}) Submit(*stream, "k");
  order.AddWaits(waiter, {{first.id, 2}});
  order.AddWaits(waiter, {{first.id, 1}, {second.id, 1}});
  EXPECT_EQ(waiter.waits, (VectorClock{{first.id, 2}, {second.id, 1}}));
  Sync(waiter);
  Sync(waiter);
  EXPECT_TRUE(first.idle() && second.idle() && waiter.waits.empty());
}

TEST_F(StreamOrderTest, FinishedStreamsMakeRoomAndUnfinishedOnesDoNot) {
  for (uint64_t thread = 0; thread < 1000; ++thread) {
    StreamState& stream =
        thread % 2 == 0 ? NewStream() : Default(kPerThreadStream, context, thread);
    Submit(stream, "k");
    Sync(stream);
    thread % 2 == 0 ? order.Destroy(stream) : order.EndThread(thread);
  }
  const log::Section& table = writer.header().sections[log::kStreams];
  EXPECT_EQ(table.dropped, 0);
  for (uint32_t i = 0; i < table.capacity; ++i) {
    StreamState& stream = NewStream();
    Submit(stream, "k");
    order.Destroy(stream);
  }
  EXPECT_EQ(order.Create(Vendor::kCuda, 3, kBlocking, context, 0), nullptr);
  EXPECT_EQ(table.dropped, 1);
}

}  // namespace
}  // namespace gpuguard::test

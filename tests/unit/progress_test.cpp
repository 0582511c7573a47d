#include <gtest/gtest.h>

#include "tests/unit/memory_log.h"

namespace gpuguard::test {
namespace {

using guard::Frontier;
using guard::StreamState;
using enum log::StreamType;

struct Progress : testing::Test, MemoryLog {
  StreamState& Default(guard::Address handle, guard::ContextId in, uint64_t thread = 1) {
    return *progress.Use(log::Vendor::kCuda, handle, in, 0, thread);
  }
};

TEST_F(Progress, AWaitDoesNotCoverWorkSubmittedAfterItBegan) {
  StreamState& stream = NewStream();
  Submit(stream, "before");
  Frontier wait;
  progress.AddStream(stream, wait);
  Submit(stream, "during");
  progress.Prove(wait);
  EXPECT_EQ(stream.record->proved, 1);
}

TEST_F(Progress, NorWorkWhoseCallHasNotReturnedOrAnyAfterIt) {
  StreamState& stream = NewStream();
  progress.BeginWork(stream);
  Submit(stream, "overtook it");
  Sync(stream);
  EXPECT_EQ(stream.record->proved, 0);
  progress.EndWork(stream);
  Sync(stream);
  EXPECT_TRUE(stream.idle());
}

TEST_F(Progress, TheLegacyStreamOrdersOnlyBlockingStreamsOfItsContext) {
  StreamState& blocking = NewStream(kBlocking);
  StreamState& non_blocking = NewStream(kNonBlocking);
  StreamState& unknown = Default(0x999, context);
  StreamState& elsewhere =
      Default(guard::kLegacyStream, progress.Identify(log::Vendor::kCuda, {0x20, 0}));
  for (StreamState* stream : {&blocking, &non_blocking, &unknown, &elsewhere}) Submit(*stream, "k");
  Frontier ahead;
  progress.AddImplicit(Default(guard::kLegacyStream, context), ahead);
  EXPECT_EQ(ahead, (Frontier{{blocking.id(), 1}}));

  Frontier whole_context;
  progress.AddContext(context, whole_context);
  progress.Prove(whole_context);
  EXPECT_TRUE(non_blocking.idle());
  EXPECT_FALSE(unknown.idle());
  EXPECT_FALSE(elsewhere.idle());
}

TEST_F(Progress, AReusedHandleIsANewStream) {
  StreamState& old = NewStream();
  Submit(old, "k");
  progress.Destroy(old);
  Sync(*progress.Create(log::Vendor::kCuda, old.record->handle, kNonBlocking, context, 0));
  EXPECT_FALSE(old.idle());
}

TEST_F(Progress, OverlappingRecordsOfOneEventProveNothing) {
  const Frontier frontier = {{NewStream().id(), 1}};
  const uint64_t first = progress.ResetEvent(5);
  const uint64_t second = progress.ResetEvent(5);
  progress.SetEvent(5, first, frontier, 0);
  progress.SetEvent(5, second, frontier, 0);
  EXPECT_TRUE(progress.FindEvent(5)->frontier.empty());
}

TEST_F(Progress, NorDoesARecordThatEndsWhileAnEarlierOneIsOpen) {
  const Frontier frontier = {{NewStream().id(), 1}};
  const uint64_t open = progress.ResetEvent(5);
  progress.SetEvent(5, progress.ResetEvent(5), frontier, 0);
  EXPECT_TRUE(progress.FindEvent(5)->frontier.empty());
  progress.SetEvent(5, open, frontier, 0);
  progress.SetEvent(5, progress.ResetEvent(5), frontier, 0);
  EXPECT_EQ(progress.FindEvent(5)->frontier, frontier);
}

TEST_F(Progress, OnlyThePrimaryContextCoversAGreenOne) {
  using enum guard::NewContext;
  constexpr log::Vendor kCuda = log::Vendor::kCuda;
  const auto define = [this](guard::Address handle, guard::NewContext kind) {
    progress.DefineContext(kCuda, {handle, 0}, kind, 0);
    return progress.Identify(kCuda, {handle, -1});
  };
  StreamState& green = *progress.Create(kCuda, 0x500, kUnknown, define(0x20, kGreen), 0);
  Submit(green, "k");
  const auto covers = [this](guard::ContextId synced) {
    Frontier frontier;
    progress.AddContext(synced, frontier);
    return !frontier.empty();
  };
  EXPECT_FALSE(covers(define(0x30, kSeparate)));
  EXPECT_TRUE(covers(context));
  EXPECT_TRUE(covers(define(0x40, kAlias)));
  // Of two contexts whose making was missed, neither is known to be the primary one.
  EXPECT_FALSE(covers(progress.Identify(kCuda, {0x50, 0})));
}

TEST_F(Progress, AnEventThatAGraphMayRecordProvesNothingUntilItsHandleIsReused) {
  const Frontier frontier = {{NewStream().id(), 1}};
  progress.ShareEvent(5);
  progress.SetEvent(6, progress.ResetEvent(6), {}, 1);
  for (const guard::Address event : {5, 6}) {
    progress.SetEvent(event, progress.ResetEvent(event), frontier, 0);
    EXPECT_TRUE(progress.FindEvent(event)->frontier.empty());
    progress.CreateEvent(event);
    progress.SetEvent(event, progress.ResetEvent(event), frontier, 0);
    EXPECT_EQ(progress.FindEvent(event)->frontier, frontier);
  }
}

TEST_F(Progress, DestroyingTheStreamThatBeganACaptureEndsItForThoseThatJoined) {
  StreamState& origin = NewStream();
  StreamState& joined = NewStream();
  StreamState& also_joined = NewStream();
  progress.BeginCapture(origin);
  joined.capture = also_joined.capture = origin.capture;
  progress.Destroy(also_joined);
  EXPECT_NE(joined.capture, 0);
  progress.Destroy(origin);
  EXPECT_EQ(joined.capture, 0);
}

TEST_F(Progress, AStalledStreamIsWaitedForAgainOnceTheProgramHasDrainedIt) {
  StreamState& stream = NewStream();
  Submit(stream, "slow");
  stream.Stall();
  EXPECT_TRUE(stream.stalled());
  Sync(stream);
  Submit(stream, "next");
  EXPECT_FALSE(stream.stalled());
}

TEST_F(Progress, WhatAStreamWaitsForIsForgottenOnceProved) {
  StreamState& first = NewStream();
  StreamState& second = NewStream();
  StreamState& waiter = NewStream();
  for (StreamState* stream : {&first, &first, &second}) Submit(*stream, "k");
  progress.AddWaits(waiter, {{first.id(), 2}});
  progress.AddWaits(waiter, {{first.id(), 1}, {second.id(), 1}});
  EXPECT_EQ(waiter.waits, (Frontier{{first.id(), 2}, {second.id(), 1}}));
  Sync(waiter);
  Sync(waiter);
  EXPECT_TRUE(first.idle() && second.idle() && waiter.waits.empty());
}

TEST_F(Progress, FinishedStreamsMakeRoomAndUnfinishedOnesDoNot) {
  for (uint64_t thread = 0; thread < 1000; ++thread) {
    StreamState& stream =
        thread % 2 == 0 ? NewStream() : Default(guard::kPerThreadStream, context, thread);
    Submit(stream, "k");
    Sync(stream);
    if (thread % 2 == 0) progress.Destroy(stream);
  }
  const log::Section& table = writer.header().sections[log::kStreams];
  EXPECT_EQ(table.dropped, 0);
  for (uint32_t i = 0; i < table.capacity; ++i) {
    StreamState& stream = NewStream();
    Submit(stream, "k");
    progress.Destroy(stream);
  }
  EXPECT_EQ(progress.Create(log::Vendor::kCuda, 3, kBlocking, context, 0), nullptr);
  EXPECT_EQ(table.dropped, 1);
}

}  // namespace
}  // namespace gpuguard::test

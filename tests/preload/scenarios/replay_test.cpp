// The models need nothing but the calls: fed from a log, they end where the recorder's did.
#include <map>
#include <set>

#include "log/reader.h"
#include "model/call_order.h"
#include "tests/support/guarded.h"
#include "tests/unit/memory_log.h"

namespace gpuguard::test {
namespace {

struct Replay : MemoryLog {
  // For a program with one thread, and one context on each GPU.
  void Play(const log::Event& event, const log::Snapshot& log) {
    const Api api{event.op, event.vendor, Layer::kRuntime, false, ""};
    const bool creates = event.op == Op::kStreamCreate;
    const log::Stream& stream = log.streams[event.stream % log.streams.size()];
    const Call call{.api = &api,
                    .has_stream = event.stream != 0 && !creates,
                    .new_stream = creates ? event.stream_type : log::StreamType::kNone,
                    .stream = event.stream != 0 ? stream.handle : 0,
                    .address = event.address};
    OpenCall open;
    open.event = event;
    Locate(order, call, {Address{0x100} + event.device, event.device}, open);
    Begin(order, call, open);
    gpuguard::Submit(open);
    End(order, call, open, Waited::kForNothing);
    if (open.event.ordinal != 0) order.EndWork(*open.stream);
    ledger.Record(call, event, {open.context, open.capture, ledger.BlockAt(event)});
  }
};

std::map<uint64_t, std::pair<uint64_t, uint64_t>> Streams(const log::Snapshot& log) {
  std::map<uint64_t, std::pair<uint64_t, uint64_t>> streams;
  for (const log::Stream& stream : log.streams) {
    if (stream.submitted != 0) streams[stream.handle] = {stream.submitted, stream.proved};
  }
  return streams;
}

std::set<std::pair<uint64_t, uint64_t>> Blocks(const log::Snapshot& log) {
  std::set<std::pair<uint64_t, uint64_t>> blocks;
  for (const log::Allocation& block : log.Used<log::Allocation>(log::kAllocations)) {
    if (block.address != 0) blocks.emplace(block.address, block.bytes);
  }
  return blocks;
}

using Models = Guarded;

TEST_F(Models, CanBeReplayedFromALog) {
  Run({Scenario("long_runs_cuda"), "tangle", "300"});
  const log::Snapshot recorded = log::ReadFile(LogFiles().at(0));
  Replay replay;
  for (const log::Event& event : recorded.events) replay.Play(event, recorded);
  const log::Snapshot replayed = replay.Read();
  EXPECT_EQ(Streams(replayed), Streams(recorded));
  EXPECT_EQ(Blocks(replayed), Blocks(recorded));
  EXPECT_GT(Blocks(recorded).size(), 3);
  EXPECT_TRUE(std::ranges::any_of(Streams(recorded), [](const auto& stream) {
    return stream.second.second != 0 && stream.second.second < stream.second.first;
  }));
}

}  // namespace
}  // namespace gpuguard::test

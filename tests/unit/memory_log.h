#pragma once

#include <string_view>
#include <vector>

#include "base/settings.h"
#include "log/reader.h"
#include "log/writer.h"
#include "model/ledger.h"
#include "model/stream_order.h"

namespace gpuguard::test {

// A small log, in memory, with one context.
struct MemoryLog {
  explicit MemoryLog(size_t size = kMinLogSize) : memory(size) {}

  StreamState& NewStream(log::StreamType type = log::StreamType::kNonBlocking, int device = 0) {
    return *order.Create(Vendor::kCuda, ++last_handle, type, context, device);
  }

  log::Event Submit(StreamState& stream, std::string_view kernel, Op op = Op::kLaunch) {
    log::Event event{.ordinal = stream.BeginWork(),
                     .launch = ++launches,
                     .site = {},
                     .kernel = writer.heap().AddText(kernel),
                     .stream = stream.id,
                     .device = static_cast<int16_t>(stream.device),
                     .flags = log::kReturned,
                     .op = op};
    order.EndWork(stream);
    Append(event);
    return event;
  }

  void Sync(StreamState& stream) {
    VectorClock covered;
    order.AddStream(stream, covered);
    order.Prove(covered);
  }

  void Poll(size_t times) {
    for (size_t i = 0; i < times; ++i) {
      log::Event event{.site = {}, .status = 600, .flags = log::kReturned, .op = Op::kStreamQuery};
      Append(event);
    }
  }

  void Append(log::Event& event) { writer.ring().Append(buffer, event); }
  // Of the newest event.
  void Update(const log::Event& event) { log::EventRing::Update(buffer, event); }

  log::Snapshot Read() {
    log::Snapshot log = log::Read(memory);
    log.heap = writer.heap().view();
    return log;
  }

  std::vector<char> memory;
  log::Writer writer{memory};
  log::ThreadBuffer& buffer = writer.ring().TakeBuffer();
  StreamOrder order{writer.streams(), writer.header().sections[log::kStreams]};
  FreedBlocks history{writer};
  Ledger ledger{writer, history};
  ContextId context = order.Identify(Vendor::kCuda, {0x10, 0});
  Address last_handle = 0x100;
  uint64_t launches = 0;
};

}  // namespace gpuguard::test

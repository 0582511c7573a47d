#pragma once

#include <string_view>
#include <vector>

#include "guard/ledger.h"
#include "guard/progress.h"
#include "log/reader.h"
#include "log/writer.h"

namespace gpuguard::test {

// A small log, in memory, with one context.
struct MemoryLog {
  explicit MemoryLog(size_t size = log::kMinLogSize) : memory(size) {}

  guard::StreamState& NewStream(log::StreamType type = log::StreamType::kNonBlocking,
                                int device = 0) {
    return *progress.Create(log::Vendor::kCuda, ++last_handle, type, context, device);
  }

  log::Event Submit(guard::StreamState& stream, std::string_view kernel,
                    log::Op op = log::Op::kLaunch) {
    log::Event event{.ordinal = progress.BeginWork(stream),
                     .launch = ++launches,
                     .site = {},
                     .kernel = writer.heap().AddText(kernel),
                     .stream = stream.id(),
                     .device = static_cast<int16_t>(stream.device),
                     .flags = log::kReturned,
                     .op = op};
    progress.EndWork(stream);
    writer.Append(event);
    return event;
  }

  void Sync(guard::StreamState& stream) {
    guard::Frontier frontier;
    progress.AddStream(stream, frontier);
    progress.Prove(frontier);
  }

  void Poll(size_t times) {
    for (size_t i = 0; i < times; ++i) {
      log::Event event{
          .site = {}, .status = 600, .flags = log::kReturned, .op = log::Op::kStreamQuery};
      writer.Append(event);
    }
  }

  log::Snapshot Read() const { return log::Read(memory); }

  std::vector<char> memory;
  log::Writer writer{memory};
  guard::Progress progress{writer.streams(), writer.header().sections[log::kStreams]};
  guard::History history{writer.Table<log::Freed>(log::kFreed),
                         writer.header().sections[log::kFreed]};
  guard::Ledger ledger{writer, history};
  guard::ContextId context = progress.Identify(log::Vendor::kCuda, {0x10, 0});
  guard::Address last_handle = 0x100;
  uint64_t launches = 0;
};

}  // namespace gpuguard::test

#include "log/writer.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "log/shared_memory.h"
#include "log/unfinished.h"

namespace gpuguard::log {
namespace {

Header& LayOut(std::span<char> memory) {
  Header& header = *new (memory.data()) Header;
  uint64_t offset = kHeaderSize;
  const auto add = [&](SectionId id, uint32_t record_size, uint64_t bytes) {
    header.sections[id] = {offset, record_size, static_cast<uint32_t>(bytes / record_size)};
    offset += bytes / record_size * record_size;
  };
  const uint64_t size = memory.size();
  add(kEvents, sizeof(Event), size / 8 * 3);
  add(kHeld, sizeof(Event), size / 128);
  add(kEvidence, sizeof(Unfinished), size / 32);
  add(kStreams, sizeof(Stream), size / 128);
  add(kAllocations, sizeof(Allocation), size / 8);
  add(kOoms, sizeof(Oom), std::max<uint64_t>(size / 256, 16 * sizeof(Oom)));
  add(kFreed, sizeof(Freed), size / 64);
  add(kDetails, 1, size / 64 * 8);
  add(kMarkers, 1, size / 1024 * 8);
  for (const SectionId id : {kClues, kMistakes, kHangs, kUsage, kChecks}) {
    // Their records have headers of their own; see Writer::Table.
    add(id, 1, size / (id == kUsage ? 256 : 1024) * 8);
  }
  add(kLive, 1, LiveSectionSize(size));
  add(kHeap, 1, size - offset);
  header.file_size = size;
  header.version = kVersion;
  Fence();
  header.magic = kMagic;
  return header;
}

// A reader takes a slot only if it saw the same sequence number before and after copying it.
void Store(Event& slot, const Event& event) {
  constexpr size_t kBody = sizeof event.sequence;
  Publish(slot.sequence, 0);
  Fence();
  std::memcpy(reinterpret_cast<char*>(&slot) + kBody, reinterpret_cast<const char*>(&event) + kBody,
              sizeof event - kBody);
  Publish(slot.sequence, event.sequence);
}

}  // namespace

Writer::Writer(std::span<char> memory)
    : memory_(memory),
      header_(LayOut(memory)),
      ring_(Records<Event>(memory.data(), header_.sections[kEvents])),
      held_(Records<Event>(memory.data(), header_.sections[kHeld])),
      streams_(Records<Stream>(memory.data(), header_.sections[kStreams])),
      heap_(header_, memory.data()),
      details_(Table<char>(kDetails), header_.sections[kDetails]),
      live_(LayOutLiveSection(Table<char>(kLive), memory.size())) {}

bool Writer::MustKeep(const Event& event) const {
  return event.sequence != 0 && ((event.flags & kReturned) == 0 || IsUnproved(event, streams_));
}

// A persistent kernel outlives many laps of the ring. Only a few slots are tried, so that a
// program that never waits for the GPU pays the same for every call.
void Writer::Hold(const Event& event) {
  for (int tries = 0; tries < 8; ++tries) {
    Event& slot = held_[next_held_];
    next_held_ = (next_held_ + 1) % held_.size();
    if (!MustKeep(slot)) return Store(slot, event);
  }
  ++header_.sections[kHeld].dropped;
}

void Writer::Append(Event& event) {
  Section& section = header_.sections[kEvents];
  event.sequence = section.used + 1;
  Event& slot = ring_[event.sequence % ring_.size()];
  if (slot.sequence != 0) ++section.dropped;
  if (MustKeep(slot)) Hold(slot);
  Store(slot, event);
  Publish(section.used, event.sequence);
  header_.last_ns = event.start_ns;
}

void Writer::Update(const Event& event) {
  Event* slot = &ring_[event.sequence % ring_.size()];
  if (slot->sequence != event.sequence) {
    const auto held = std::ranges::find(held_, event.sequence, &Event::sequence);
    if (held == held_.end()) return;
    slot = &*held;
  }
  // The sequence number stays, so that a kill in the middle of this cannot lose the call.
  slot->end_ns = event.end_ns;
  slot->address = event.address;
  slot->bytes = event.bytes;
  slot->kernel = event.kernel;
  slot->device = event.device;
  slot->stream = event.stream;
  slot->stream_type = event.stream_type;
  slot->ordinal = event.ordinal;
  slot->details = event.details;
  slot->status = event.status;
  Publish(slot->flags, event.flags);
}

}  // namespace gpuguard::log

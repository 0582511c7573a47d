#include "log/writer.h"

#include <algorithm>
#include <new>

#include "log/shared_memory.h"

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
  for (const SectionId id : {kHints, kMisuses, kHangs, kUsage, kChecks}) {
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

// A persistent kernel outlives many laps of the ring. Only a few slots are tried, and one while
// they seem all taken, so that a program that never waits for the GPU pays little for it.
void Writer::Hold(const Event& event) {
  for (int tries = held_is_full_ ? 1 : 8; tries > 0; --tries) {
    Event& slot = held_[next_held_];
    if (++next_held_ == held_.size()) next_held_ = 0;
    held_is_full_ = MustKeep(slot);
    if (!held_is_full_) return Store(slot, event);
  }
  ++header_.sections[kHeld].dropped;
}

Event* Writer::FindHeld(uint64_t sequence) {
  const auto held = std::ranges::find(held_, sequence, &Event::sequence);
  return held != held_.end() ? &*held : nullptr;
}

}  // namespace gpuguard::log

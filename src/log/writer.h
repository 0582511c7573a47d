#pragma once

#include <cstring>
#include <span>

#include "base/settings.h"
#include "log/details.h"
#include "log/format.h"
#include "log/heap.h"
#include "log/live.h"
#include "log/shared_memory.h"
#include "log/unfinished.h"

namespace gpuguard::log {

// Lays a log out in zeroed memory, and writes its events. Only heap() is thread-safe.
class Writer {
 public:
  explicit Writer(std::span<char> memory);

  Header& header() { return header_; }
  HeapWriter& heap() { return heap_; }
  DetailsWriter& details() { return details_; }
  const LiveSection& live() { return live_; }
  std::span<const char> memory() const { return memory_; }
  std::span<Stream> streams() { return streams_; }
  std::span<Allocation> allocations() { return Table<Allocation>(kAllocations); }
  std::span<Oom> ooms() { return Table<Oom>(kOoms); }

  // A whole section. One that was laid out as bytes becomes a table of these at the first call.
  template <class Record>
  std::span<Record> Table(SectionId id) {
    Section& section = header_.sections[id];
    if (section.record_size != sizeof(Record)) {
      section.capacity /= sizeof(Record);
      Publish(section.record_size, sizeof(Record));
    }
    return Records<Record>(memory_.data(), section);
  }

  // Gives `event` its sequence number, and puts it in the ring.
  void Append(Event& event);
  // Replaces what Append stored, if that is still in the log.
  void Update(const Event& event);

 private:
  static void Store(Event& slot, const Event& event);
  bool MustKeep(const Event& event) const {
    return event.sequence != 0 && ((event.flags & kReturned) == 0 || IsUnproved(event, streams_));
  }
  void Hold(const Event& event);
  Event* FindHeld(uint64_t sequence);

  std::span<char> memory_;
  Header& header_;
  std::span<Event> ring_;
  std::span<Event> held_;
  std::span<Stream> streams_;
  HeapWriter heap_;
  DetailsWriter details_;
  LiveSection live_;
  size_t newest_ = 0;  // The slot of the newest event, which saves a division.
  size_t next_held_ = 0;
  bool held_is_full_ = false;
};

// A reader takes a slot only if it saw the same sequence number before and after copying it.
inline void Writer::Store(Event& slot, const Event& event) {
  constexpr size_t kBody = sizeof event.sequence;
  Publish(slot.sequence, 0);
  Fence();
  std::memcpy(reinterpret_cast<char*>(&slot) + kBody, reinterpret_cast<const char*>(&event) + kBody,
              sizeof event - kBody);
  Publish(slot.sequence, event.sequence);
}

inline void Writer::Append(Event& event) {
  Section& section = header_.sections[kEvents];
  event.sequence = section.used + 1;
  if (++newest_ == ring_.size()) newest_ = 0;
  Event& slot = ring_[newest_];
  // The ring is larger than the nearer caches. Other sections follow it, so this is in the log.
  __builtin_prefetch(&(&slot + 2)->sequence, 1);
  __builtin_prefetch(&(&slot + 2)->status, 1);
  if (slot.sequence != 0) ++section.dropped;
  if (MustKeep(slot)) Hold(slot);
  Store(slot, event);
  Publish(section.used, event.sequence);
  header_.last_ns = event.start_ns;
}

inline void Writer::Update(const Event& event) {
  Event* slot = &ring_[newest_];
  if (slot->sequence != event.sequence) slot = &ring_[event.sequence % ring_.size()];
  if (slot->sequence != event.sequence) slot = FindHeld(event.sequence);
  if (slot == nullptr) return;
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

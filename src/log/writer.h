#pragma once

#include <span>

#include "log/details.h"
#include "log/format.h"
#include "log/heap.h"
#include "log/live.h"
#include "log/shared_memory.h"

namespace gpuguard::log {

inline constexpr uint64_t kMinLogSize = uint64_t{256} << 10;
inline constexpr uint64_t kMaxLogSize = uint64_t{4} << 30;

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
  bool MustKeep(const Event& event) const;
  void Hold(const Event& event);

  std::span<char> memory_;
  Header& header_;
  std::span<Event> ring_;
  std::span<Event> held_;
  std::span<Stream> streams_;
  HeapWriter heap_;
  DetailsWriter details_;
  LiveSection live_;
  size_t next_held_ = 0;
};

}  // namespace gpuguard::log

#pragma once

#include <span>

#include "log/details.h"
#include "log/format.h"
#include "log/heap.h"
#include "log/live.h"
#include "log/ring.h"

namespace gpuguard::log {

// Lays a log out in zeroed memory. The ring, the heap and the details are thread-safe.
class Writer {
 public:
  explicit Writer(std::span<char> memory);

  Header& header() { return header_; }
  EventRing& ring() { return ring_; }
  HeapWriter& heap() { return heap_; }
  DetailsWriter& details() { return details_; }
  const LiveSection& live() { return live_; }
  std::span<const char> memory() const { return memory_; }
  uint64_t newest_call() const { return Acquire(header_.sections[kEvents].used); }

  std::span<Stream> streams() { return Table<Stream>(kStreams); }
  std::span<Allocation> allocations() { return Table<Allocation>(kAllocations); }
  std::span<Oom> ooms() { return Table<Oom>(kOoms); }
  template <class Record>
  std::span<Record> Table(SectionId id) {
    return Records<Record>(memory_.data(), header_.sections[id]);
  }

 private:
  std::span<char> memory_;
  Header& header_;
  DetailsWriter details_;
  LiveSection live_;
  EventRing ring_;
  HeapWriter heap_;
};

}  // namespace gpuguard::log

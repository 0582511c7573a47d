#pragma once

#include <span>

#include "log/format.h"
#include "log/heap.h"

namespace gpuguard::log {

inline constexpr uint64_t kMinLogSize = uint64_t{256} << 10;
inline constexpr uint64_t kMaxLogSize = uint64_t{4} << 30;

// Lays a log out in zeroed memory, and writes its events. Only heap() is thread-safe.
class Writer {
 public:
  explicit Writer(std::span<char> memory);

  Header& header() { return header_; }
  HeapWriter& heap() { return heap_; }
  std::span<const char> memory() const { return memory_; }
  std::span<Stream> streams() { return streams_; }
  std::span<Allocation> allocations();
  std::span<Oom> ooms();

  // Gives `event` its sequence number, and puts it in the ring.
  void Append(Event& event);
  // Replaces what Append stored, if that is still in the log.
  void Update(const Event& event);
  // Keeps `messenger` and all of its vendor's unfinished work, where no later call can erase them.
  void FreezeFault(const Event& messenger, bool blind);

 private:
  bool MustKeep(const Event& event) const;
  void Hold(const Event& event);

  std::span<char> memory_;
  Header& header_;
  std::span<Event> ring_;
  std::span<Event> held_;
  std::span<Stream> streams_;
  HeapWriter heap_;
  size_t next_held_ = 0;
};

}  // namespace gpuguard::log

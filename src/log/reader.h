#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "log/details.h"
#include "log/dump.h"
#include "log/format.h"
#include "log/graph.h"
#include "log/heap_view.h"
#include "log/misuse.h"
#include "log/violation.h"

namespace gpuguard::log {

inline constexpr char kNotALog[] = "not a gpuguard log";

class ReadError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Where a section's records lie; empty if it was never used. Throws ReadError.
std::span<const char> BytesOf(std::span<const char> memory, const Section& section,
                              size_t record_size, size_t alignment);

enum class Parts { kAll, kWithoutEvents };

// A log at one moment.
struct Snapshot {
  // A whole section in place, which a live process may still be changing. Throws ReadError.
  template <class Record>
  std::span<const Record> Table(SectionId id) const {
    const auto bytes = BytesOf(memory, header.sections[id], sizeof(Record), alignof(Record));
    return {reinterpret_cast<const Record*>(bytes.data()), bytes.size() / sizeof(Record)};
  }
  template <class Record>
  std::span<const Record> Used(SectionId id) const {
    const auto table = Table<Record>(id);
    return table.first(std::min<uint64_t>(header.sections[id].used, table.size()));
  }

  Header header;  // Its sections lie within `memory`.
  Parts parts = Parts::kAll;
  std::vector<Event> events;  // Oldest first: those held back from the ring, then the ring.
  std::vector<Stream> streams;
  std::vector<Unfinished> evidence;
  std::vector<Oom> ooms;
  std::vector<Misuse> misuses;
  std::vector<Violation> violations;
  HeapView heap;
  std::span<const char> memory;
  DetailsView details;
  // In the process itself: the graph that a launch ran, unless it has changed since.
  std::function<std::optional<Graph>(const Event&)> live_graph;
  std::span<const char> markers;

  // Sentences on what is lost. With any, nothing is certain, and finding no failure proves nothing.
  std::vector<std::string> damage;
  std::vector<std::string> remarks;  // On what is odd about the file, but does not matter so much.

  std::shared_ptr<const Dump> dump;  // Of its fault. Whoever has one puts it here.

  std::string path;        // Empty if the log is in memory only.
  bool converted = false;  // `memory` is a private copy of a log that another release wrote.
  bool running = false;
  bool suspended = false;  // Running, but stopped by a signal or a debugger.
  uint64_t read_ns = 0;
  std::shared_ptr<const void> mapping;  // Keeps the views above valid.
  std::shared_ptr<const char> marker_file;
};

// The tables of a log in the present format, without its heap. `memory` may be changing, and must
// outlive the result.
Snapshot Read(std::span<const char> memory, Parts parts = Parts::kAll);

// These take any bytes at all, and give what can be saved. They throw ReadError if that is nothing.
Snapshot Salvage(std::span<const char> memory, Parts parts = Parts::kAll, bool running = false);
Snapshot ReadFile(const std::string& path, Parts parts = Parts::kAll);

}  // namespace gpuguard::log

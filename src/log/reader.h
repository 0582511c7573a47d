#pragma once

#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "log/format.h"
#include "log/heap_view.h"

namespace gpuguard::log {

class ReadError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A log at one moment.
struct Snapshot {
  Header header;
  std::vector<Event> events;  // Oldest first: those held back from the ring, then the ring.
  std::vector<Stream> streams;
  std::vector<Unfinished> evidence;
  std::vector<Oom> ooms;
  HeapView heap;

  std::string path;  // Empty if the log is in memory only.
  bool running = false;
  std::shared_ptr<const void> mapping;  // Keeps `heap` valid.
};

enum class Parts { kAll, kWithoutEvents };

// `memory` may be changing, and must outlive the result. Throws ReadError.
Snapshot Read(std::span<const char> memory, Parts parts = Parts::kAll);
Snapshot ReadFile(const std::string& path, Parts parts = Parts::kAll);

}  // namespace gpuguard::log

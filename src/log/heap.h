#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <span>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "log/heap_view.h"

namespace gpuguard::log {

// Stores names and stack frames in the heap section, each distinct one once. When that fills up,
// those that were needed longest ago are reclaimed. Thread-safe.
class HeapWriter final : public HeapSource {
 public:
  explicit HeapWriter(std::span<char> log);

  // These give kDropped for what does not fit, and for a record that refers to such a one.
  Ref AddText(std::string_view text);
  template <class Record>
  Ref Add(const Record& record) {
    return Add(Record::kKind, BytesIn(record));
  }
  Ref Add(RecordKind kind, std::string_view body);
  // For the texts that say whose log it is, which lie in a small section of their own.
  Ref AddProcessText(std::string_view text);
  // False if this notice was given before.
  bool AddNotice(std::string_view text);

  std::string Find(Ref ref, RecordKind kind) const override;
  HeapView view() const { return HeapView({std::shared_ptr<void>(), this}); }
  size_t capacity() const { return ring_.size(); }
  // Rises when records are reclaimed. A cache of references holds only while it stays the same.
  uint32_t collections() const { return collections_.load(std::memory_order_relaxed); }
  // Hold this to copy the log.
  std::mutex& mutex() const { return mutex_; }

 private:
  friend class HeapPin;

  // When a record was last needed: a call's sequence number, and the order of requests within it.
  using Need = std::pair<uint64_t, uint64_t>;
  struct Entry {
    char* body;
    uint32_t size;
    RecordKind kind;
    uint32_t pins = 0;
    Need need;
  };

  Need Now();
  Ref Intern(RecordKind kind, std::string_view body);
  Ref Index(RecordKind kind, std::string_view body, char* record);
  char* Allocate(size_t size);
  char* Advance(Ref ref, size_t size);
  void Collect();
  void Pin(std::span<const Ref> refs, int change);

  const std::span<char> log_;
  Header& header_;
  const std::span<char> ring_;
  std::span<char> process_room_;
  alignas(64) std::atomic<uint32_t> collections_ = 0;

  alignas(64) mutable std::mutex mutex_;
  std::unordered_map<Ref, Entry> entries_;
  std::unordered_multimap<size_t, Ref> by_hash_;
  std::deque<std::pair<Ref, uint64_t>> stored_;  // With their positions in the ring, oldest first.
  std::unordered_set<Ref> notices_;
  uint64_t head_ = 0;
  size_t live_bytes_ = 0;
  size_t graph_bytes_ = 0;
  uint64_t requests_ = 0;
  // Far from the counts and sizes that lie beside references in the log; see log/heap_roots.h.
  Ref next_ = Ref{1} << 30;
};

// Keeps records that only the process's own memory refers to.
class HeapPin {
 public:
  HeapPin(HeapWriter& heap, std::vector<Ref> refs) : heap_(heap), refs_(std::move(refs)) {
    heap_.Pin(refs_, 1);
  }
  ~HeapPin() { heap_.Pin(refs_, -1); }
  HeapPin(const HeapPin&) = delete;
  HeapPin& operator=(const HeapPin&) = delete;

 private:
  HeapWriter& heap_;
  const std::vector<Ref> refs_;
};

}  // namespace gpuguard::log

#pragma once

#include <deque>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "log/heap_view.h"

namespace gpuguard::log {

// Finds the records in a log that another process wrote.
class HeapIndex final : public HeapSource {
 public:
  // `bytes` is a ring, in use from `tail` to `head`; both count from the start of the run. It must
  // outlive the index. Whole records are taken from the rest too.
  void Add(std::string_view bytes, uint64_t tail, uint64_t head);
  // For bytes that are only the start of a section.
  void AddCopy(std::string bytes);
  // For a ring that is being written. A reader meets calls and blocks that are newer than any copy
  // of it, so Find copies what `head` has passed since. Both must outlive the index.
  void Follow(std::string_view ring, const uint64_t& head);

  // Whether a part in use holds something that is no record.
  bool damaged() const { return damaged_; }
  std::string Find(Ref ref, RecordKind kind) const override;

 private:
  struct Followed {
    std::string_view ring;
    const uint64_t* head;
    uint64_t copied = 0;
  };

  // False if there was something besides records.
  bool Scan(std::string_view bytes, bool until_blank) const;
  void CatchUp() const;

  mutable std::mutex mutex_;
  mutable std::unordered_map<Ref, std::pair<RecordKind, std::string_view>> records_;
  mutable std::deque<std::string> copies_;
  mutable std::vector<Followed> followed_;
  bool damaged_ = false;
};

}  // namespace gpuguard::log

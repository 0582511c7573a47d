#pragma once

#include <deque>
#include <unordered_map>

#include "log/heap_view.h"

namespace gpuguard::log {

// Finds the records in a log that another process wrote.
class HeapIndex final : public HeapSource {
 public:
  // `bytes` is a ring, in use from `tail` to `head`; both count from the start of the run. It must
  // outlive the index. Whole records are taken from the rest too.
  void Add(std::string_view bytes, uint64_t tail, uint64_t head);
  // For bytes that may be changing, or are only the start of a section.
  void AddCopy(std::string bytes);

  // Whether a part in use holds something that is no record.
  bool damaged() const { return damaged_; }
  std::string Find(Ref ref, RecordKind kind) const override;

 private:
  // False if there was something besides records.
  bool Scan(std::string_view bytes, bool until_blank);

  std::unordered_map<Ref, std::pair<RecordKind, std::string_view>> records_;
  std::deque<std::string> copies_;
  bool damaged_ = false;
};

}  // namespace gpuguard::log

#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace gpuguard {

// One thread's answers by key, to put in front of a table that has a lock. It grows with what the
// thread uses, and starts afresh at its limit. No key is 0.
template <class Value>
class ThreadCache {
 public:
  // Valid until the next Add or Clear.
  const Value* Find(uint64_t key) const {
    const Entry& entry = entries_[PlaceOf(key)];
    return entry.key != 0 ? &entry.value : nullptr;
  }

  [[gnu::noinline]] const Value& Add(uint64_t key, Value value) {
    if (used_ == kMost) Clear();
    if (2 * used_ >= entries_.size()) {
      std::vector<Entry> old = std::exchange(entries_, std::vector<Entry>(4 * entries_.size()));
      mask_ = entries_.size() - 1;
      for (Entry& entry : old) {
        if (entry.key != 0) entries_[PlaceOf(entry.key)] = std::move(entry);
      }
    }
    Entry& entry = entries_[PlaceOf(key)];
    if (entry.key == 0) ++used_;
    return (entry = {key, std::move(value)}).value;
  }

  void Clear() {
    if (used_ != 0) *this = ThreadCache();
  }

 private:
  static constexpr size_t kMost = 32768;

  struct Entry {
    uint64_t key = 0;
    Value value{};
  };

  size_t PlaceOf(uint64_t key) const {
    size_t at = key * 0x9e3779b97f4a7c15 >> 40 & mask_;
    while (entries_[at].key != key && entries_[at].key != 0) at = (at + 1) & mask_;
    return at;
  }

  std::vector<Entry> entries_ = std::vector<Entry>(4);
  size_t mask_ = 3;
  size_t used_ = 0;
};

}  // namespace gpuguard

#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace gpuguard {

// Recent answers by key, to put in front of a table that has a lock. It allocates nothing, and
// keeps two answers for each hash. The key 0 always has the answer Value().
template <class Value, size_t Size>
class Memo {
 public:
  const Value* Find(uint64_t key) const {
    const auto& [newer, older] = pairs_[PlaceOf(key)];
    return newer.key == key ? &newer.value : older.key == key ? &older.value : nullptr;
  }

  void Add(uint64_t key, const Value& value) {
    if (key == 0) return;
    auto& [newer, older] = pairs_[PlaceOf(key)];
    if (newer.key != key) older = newer;
    newer = {key, value};
  }

  void Clear() { pairs_.fill({}); }

 private:
  struct Entry {
    uint64_t key = 0;
    Value value{};
  };

  static_assert(std::has_single_bit(Size));
  // The first pair is kept for the key 0.
  static size_t PlaceOf(uint64_t key) {
    return (key * 0x9e3779b97f4a7c15 >> std::countl_zero(Size / 2 - 1)) + (key != 0 ? 1 : 0);
  }

  std::array<std::array<Entry, 2>, Size / 2 + 1> pairs_{};
};

}  // namespace gpuguard

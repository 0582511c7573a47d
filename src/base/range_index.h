#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace gpuguard {

// Finds the address range that holds an address. Ranges may overlap and leave gaps.
template <class Value>
class RangeIndex {
 public:
  void Add(uint64_t begin, uint64_t end, const Value& value) {
    if (begin < end) ranges_.push_back({begin, end, 0, value});
  }

  // Call after the last Add.
  void Finish() {
    std::ranges::stable_sort(ranges_, {}, &Range::begin);
    uint64_t reach = 0;
    for (Range& range : ranges_) range.reach = reach = std::max(reach, range.end);
  }

  // Of several, the one that starts last, and then the one added last. Null if there is none.
  Value* Find(uint64_t address) {
    auto range = std::ranges::upper_bound(ranges_, address, {}, &Range::begin);
    while (range != ranges_.begin() && (--range)->reach > address) {
      if (range->end > address) return &range->value;
    }
    return nullptr;
  }

 private:
  struct Range {
    uint64_t begin;
    uint64_t end;
    uint64_t reach;  // The highest end of this range and of those before it.
    Value value;
  };
  std::vector<Range> ranges_;
};

}  // namespace gpuguard

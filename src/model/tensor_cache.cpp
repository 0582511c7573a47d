#include "model/tensor_cache.h"

#include <algorithm>
#include <map>
#include <vector>

#include "model/libraries.h"

namespace gpuguard {

void MeasureFragmentation(log::TensorCache& cache, Vendor vendor, int device,
                          std::span<const log::Allocation> live, const log::HeapView& heap) {
  struct Range {
    uint64_t begin;
    uint64_t end;
  };
  std::vector<Range> tensors;
  std::vector<Range> segments;
  std::map<log::Site, bool> makes_segments;
  for (const log::Allocation& block : live) {
    if (block.address == 0 || block.vendor != vendor || block.device != device) continue;
    const Range range{block.address, block.address + block.bytes};
    if (block.memory == log::Memory::kTensor) {
      tensors.push_back(range);
    } else if (block.memory == log::Memory::kDevice || block.memory == log::Memory::kPhysical) {
      const auto [known, fresh] = makes_segments.try_emplace(block.site);
      if (fresh) known->second = IsPyTorchAllocator(LibraryOf(heap, block.site));
      if (known->second) segments.push_back(range);
    }
  }
  std::ranges::sort(tensors, {}, &Range::begin);
  std::ranges::sort(segments, {}, &Range::begin);

  // A tensor spans several mappings of an expandable segment.
  uint64_t reserved = 0;
  uint64_t allocated = 0;
  uint64_t fragmented = 0;
  auto tensor = tensors.begin();
  for (const Range& segment : segments) {
    uint64_t used = 0;
    for (; tensor != tensors.end() && tensor->begin < segment.end; ++tensor) {
      const uint64_t begin = std::max(tensor->begin, segment.begin);
      used += std::max(begin, std::min(tensor->end, segment.end)) - begin;
      if (tensor->end > segment.end) break;
    }
    reserved += segment.end - segment.begin;
    allocated += used;
    if (used != 0) fragmented += segment.end - segment.begin - used;
  }
  const bool adds_up = reserved == cache.reserved && allocated == cache.allocated;
  if (adds_up && fragmented <= cache.unused()) cache.fragmented = fragmented;
}

}  // namespace gpuguard

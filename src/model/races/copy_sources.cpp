#include "model/races/copy_sources.h"

#include <algorithm>

namespace gpuguard::races {

void CopySources::Compare(const Watched& watched, const log::Event& call,
                          std::vector<Race>& races) const {
  Touch touch = watched.copy.touch;
  if (digest_(touch.address, touch.sure) == watched.digest) return;
  touch.access = log::Access::kWrite;
  races.push_back({log::ViolationKind::kHostWrite,
                   watched.copy,
                   {touch, {call, {}, {}}},
                   {.block = watched.block, .site = {}}});
}

void CopySources::Watch(const Use& copy, std::vector<Race>& races) {
  constexpr size_t kMostWatched = 64;
  const Touch& touch = copy.touch;
  std::erase_if(watched_, [&](const Watched& old) {
    const bool again = old.copy.touch.address == touch.address;
    if (again) Compare(old, copy.work.event, races);
    return again;
  });
  if (watched_.size() == kMostWatched) watched_.erase(watched_.begin());
  if (const std::optional<uint64_t> digest = digest_(touch.address, touch.sure)) {
    watched_.push_back({copy, touch.block->record, *digest});
  }
}

void CopySources::Forget(const Block& block) {
  std::erase_if(watched_, [&](const Watched& watched) {
    return watched.block.address == block.record.address;
  });
}

void CopySources::Settle(const Order& order, const log::Event& call, std::vector<Race>& races) {
  std::erase_if(watched_, [&](const Watched& watched) {
    const bool finished = order.MayBeFinished(watched.copy.work.mark);
    if (finished) Compare(watched, call, races);
    return finished;
  });
}

}  // namespace gpuguard::races

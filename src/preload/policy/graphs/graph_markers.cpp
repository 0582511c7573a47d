#include "preload/policy/graphs/graph_markers.h"

#include <algorithm>

namespace gpuguard::preload {

bool GraphMarks::Insert(const GraphApi& api, const FlatGraph& flat, PinnedAddress flags,
                        bool whole) {
  added_.reserve(flat.nodes.size() + 1);
  const auto add = [&](Address graph, PinnedAddress to, uint8_t value, size_t bytes,
                       Address follows, std::span<const Address> before) {
    const Address node = api.AddSet(graph, to, value, bytes, follows, before);
    if (node != 0) added_.push_back({graph, node, follows});
    return node != 0;
  };
  std::vector<Address> roots;
  bool done = true;
  for (size_t i = 0; i < flat.nodes.size() && done; ++i) {
    const FlatGraph::Place& place = flat.places[i];
    if (place.is_root) roots.push_back(place.handle);
    if (!IsWork(flat.nodes[i].record.op)) continue;
    done =
        add(place.owner, {flags.address + i, flags.context}, 1, 1, place.handle, place.successors);
  }
  if (done && whole) done = add(flat.places[0].owner, flags, 0, flat.nodes.size(), 0, roots);
  if (!done) Remove(api, {});
  return done;
}

void GraphMarks::Remove(const GraphApi& api, const Call& call) {
  for (; !added_.empty(); added_.pop_back()) {
    const auto [graph, ours, follows] = added_.back();
    for (Address* blamed : call.blamed_nodes) {
      if (blamed != nullptr && *blamed == ours) *blamed = follows;
    }
    api.Remove(graph, ours);
  }
}

uint32_t FlagSpace::Take(size_t count, StreamOrder& order) {
  for (auto entry = released_.begin(); entry != released_.end();) {
    const bool finished = std::ranges::all_of(entry->second, [&](const auto& launch) {
      const StreamState* stream = order.Find(launch.first);
      return stream == nullptr || stream->proved() >= launch.second;
    });
    if (finished) taken_.erase(entry->first);
    entry = finished ? released_.erase(entry) : std::next(entry);
  }
  size_t first = begin_;
  for (const auto& [start, size] : taken_) {
    if (first + count <= start) break;
    first = start + size;
  }
  if (first + count > end_) return 0;
  taken_[first] = count;
  return first;
}

void FlagSpace::Release(uint32_t first, VectorClock launches) {
  if (first != 0) released_[first] = std::move(launches);
}

}  // namespace gpuguard::preload

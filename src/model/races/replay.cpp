#include "model/races/replay.h"

#include <algorithm>
#include <tuple>

namespace gpuguard::races {

void ReadTransfer(const Transfer& transfer, Memory& memory, Effects& effects) {
  if (transfer.to == 0) effects.writes_unseen = true;
  for (const uint16_t side : {log::kSource, log::kDestination}) {
    const Address address = side == log::kSource ? transfer.from : transfer.to;
    Block* block = memory.Find(address);
    if (block == nullptr || transfer.bytes == 0) continue;
    effects.touches.push_back({block, address, transfer.bytes,
                               transfer.span != 0 ? transfer.span : block->end() - address,
                               side == log::kSource ? log::Access::kRead : log::Access::kWrite,
                               side, true});
  }
}

// A set that was not seen being captured may be a wait for a value. A node that is no work may be a
// host function, a wait for an event, or a semaphore.
bool Replay::IsSelfContained() const {
  return std::ranges::all_of(nodes, [](const Node& one) {
    const log::NodeRecord& record = one.node.record;
    return (record.node_flags & log::kFromDevice) == 0 &&
           (record.op == Op::kLaunch || one.transfer.has_value());
  });
}

Work Replay::WorkOf(uint32_t index, const Work& launch) const {
  Work work{log::AsLaunched(nodes[index].node.record, launch.event),
            {launch.event.site, launch.event.flags},
            launch.mark};
  work.event.flags |= log::kReturned;
  log::SetNode(work.event, index + 1, nodes.size());
  return work;
}

void Replay::CheckBranches(std::vector<NodeTouch> touches, const Work& launch,
                           std::vector<Race>& races) const {
  constexpr size_t kMostNodes = 8192;
  constexpr size_t kMostPairs = size_t{1} << 22;
  constexpr size_t kMostRaces = 8;
  bool is_chain = true;
  for (uint32_t i = 1; i < nodes.size(); ++i) {
    is_chain = is_chain && std::ranges::count(nodes[i].node.after, i - 1) != 0;
  }
  if (is_chain || nodes.size() > kMostNodes) return;

  // For each node, a bit for each that it comes after.
  const size_t words = (nodes.size() + 63) / 64;
  std::vector<uint64_t> ancestors(nodes.size() * words);
  const auto add = [&](uint32_t node, uint32_t earlier) {
    for (size_t i = 0; i < words; ++i)
      ancestors[node * words + i] |= ancestors[earlier * words + i];
  };
  for (uint32_t node = 0; node < nodes.size(); ++node) {
    ancestors[node * words + node / 64] |= uint64_t{1} << node % 64;
    for (const uint32_t earlier : nodes[node].node.after) add(node, earlier);
  }

  std::ranges::stable_sort(touches, {}, [](const NodeTouch& one) { return one.first.address; });
  size_t pairs = 0;
  for (auto a = touches.begin(); a != touches.end(); ++a) {
    const Address end = a->first.address + a->first.reach;
    for (auto b = a + 1; b != touches.end() && b->first.address < end; ++b) {
      if (++pairs > kMostPairs || races.size() >= kMostRaces) return;
      const auto& [earlier, later] = a->second < b->second ? std::tie(*a, *b) : std::tie(*b, *a);
      const uint64_t word = ancestors[later.second * words + earlier.second / 64];
      if ((word >> earlier.second % 64 & 1) != 0 || !Conflict(a->first, b->first)) continue;
      races.push_back({.earlier = {earlier.first, WorkOf(earlier.second, launch)},
                       .later = {later.first, WorkOf(later.second, launch)},
                       .block = {.block = earlier.first.block->record, .site = {}}});
      add(later.second, earlier.second);
    }
  }
}

}  // namespace gpuguard::races

#include "model/executable_graph.h"

#include <algorithm>

#include "model/parameters.h"

namespace gpuguard {
namespace {

void ForEachPointer(const log::Node& node, FreedBlocks& history,
                    void (FreedBlocks::*act)(Address)) {
  const std::string_view bytes = node.arguments.bytes;
  for (size_t at = 0; at + sizeof(Address) <= bytes.size(); at += sizeof(Address)) {
    const uint64_t word = WordIn(bytes.substr(at));
    if (word > UINT32_MAX) (history.*act)(word);
  }
}

}  // namespace

ExecutableGraph::ExecutableGraph(FlatGraph flat, uint32_t first_flag, PinnedAddress markers,
                                 bool can_be_marked, FreedBlocks& history)
    : history_(history), markers_(markers), can_be_marked_(can_be_marked) {
  graph_.first_flag = first_flag;
  graph_.nodes.resize(flat.nodes.size());
  for (uint32_t i = 0; i < flat.nodes.size(); ++i) {
    graph_.nodes[i].after = flat.nodes[i].after;
    Put(i, std::move(flat.nodes[i]));
    if (flat.places[i].handle != 0) places_[flat.places[i].handle] = {i, flat.places[i].end};
  }
}

ExecutableGraph::~ExecutableGraph() {
  for (const log::Node& node : graph_.nodes) ForEachPointer(node, history_, &FreedBlocks::Unwatch);
}

void ExecutableGraph::NoteLaunch(const log::Event& launch) {
  const auto same = std::ranges::find(launches_, launch.stream, &VectorClock::value_type::first);
  if (same != launches_.end()) launches_.erase(same);
  // The launches of one graph run one after another, so the newest few stand for all.
  constexpr size_t kMost = 8;
  if (launches_.size() == kMost) launches_.erase(launches_.begin());
  launches_.emplace_back(launch.stream, launch.ordinal);
}

// Keeps the node's place in the order.
void ExecutableGraph::Put(uint32_t index, log::Node node) {
  log::Node& slot = graph_.nodes[index];
  ForEachPointer(node, history_, &FreedBlocks::Watch);
  ForEachPointer(slot, history_, &FreedBlocks::Unwatch);
  slot.record = node.record;
  slot.arguments = std::move(node.arguments);
  if (!can_be_marked_) slot.record.node_flags |= log::kCannotBeMarked;
}

std::optional<std::pair<uint32_t, uint32_t>> ExecutableGraph::RangeOf(Address node) const {
  if (node == 0) return std::pair<uint32_t, uint32_t>(0, graph_.nodes.size());
  const auto place = places_.find(node);
  if (place == places_.end() || place->second.second == 0) return std::nullopt;
  const auto [begin, end] = place->second;
  return std::pair(begin + 1, end - begin - 1);
}

void ExecutableGraph::Replace(Address node, std::optional<FlatGraph> flat) {
  const auto range = RangeOf(node);
  bool fits = range && flat && flat->nodes.size() == range->second;
  for (uint32_t i = 0; fits && i < range->second; ++i) {
    std::vector<uint32_t> after = flat->nodes[i].after;
    for (uint32_t& earlier : after) earlier += range->first;
    if (node != 0 && after.empty()) after.push_back(range->first - 1);
    log::Node& slot = graph_.nodes[range->first + i];
    const bool same = slot.after == after && slot.record.op == flat->nodes[i].record.op;
    // The vendor paired them in some other order, so the old handles say nothing now.
    if (!same) places_.clear();
    fits = same || node == 0;
    slot.after = std::move(after);
    Put(range->first + i, std::move(flat->nodes[i]));
  }
  known_ = fits && (known_ || node == 0);
}

void ExecutableGraph::SetKernel(Address node, log::Node kernel) {
  const auto place = places_.find(node);
  if (place == places_.end()) {
    known_ = false;
    return;
  }
  kernel.record.device = graph_.nodes[place->second.first].record.device;
  Put(place->second.first, std::move(kernel));
}

std::optional<log::Graph> ExecutableGraph::With(
    std::span<const ExecutableGraph* const> on_device) const {
  if (!known_) return std::nullopt;
  log::Graph all = graph_;
  for (const ExecutableGraph* other : on_device) {
    for (const log::Node& node : other->graph_.nodes) {
      // Its own are there already, unless markers could clear them while it runs a second time.
      if (!IsWork(node.record.op) || (other == this && graph_.first_flag == 0)) continue;
      log::NodeRecord& record =
          all.nodes.emplace_back(log::Node{node.record, {}, node.arguments}).record;
      record.node_flags |= log::kFromDevice | log::kCannotBeMarked;
      if (!other->known_)
        record = {.site = record.site, .node_flags = record.node_flags, .op = Op::kGraphLaunch};
    }
  }
  return all;
}

}  // namespace gpuguard

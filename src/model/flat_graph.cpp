#include "model/flat_graph.h"

#include <algorithm>

namespace gpuguard {
namespace {

constexpr int kDeepestChild = 16;

// Depth first from the nodes that nothing follows, which is how an update pairs nodes. It is short
// if the graph has a cycle that leads nowhere.
std::vector<uint32_t> OrderOf(const GraphListing& listing,
                              const std::vector<std::vector<Address>>& successors) {
  std::vector<uint32_t> order;
  std::vector<bool> seen(listing.nodes.size());
  std::vector<std::pair<uint32_t, size_t>> path;
  for (uint32_t sink = 0; sink < listing.nodes.size(); ++sink) {
    if (successors[sink].empty()) path.emplace_back(sink, 0);
    while (!path.empty()) {
      const auto [node, next] = path.back();
      const std::vector<uint32_t>& after = listing.nodes[node].after;
      if (next == after.size()) {
        order.push_back(node);
        path.pop_back();
        continue;
      }
      ++path.back().second;
      if (!seen[after[next]]) path.emplace_back(after[next], 0);
      seen[after[next]] = true;
    }
  }
  return order;
}

uint32_t Add(FlatGraph& flat, Op op, std::vector<uint32_t> after, FlatGraph::Place place) {
  flat.nodes.push_back({{.site = {}, .op = op}, std::move(after), {}});
  flat.places.push_back(std::move(place));
  return flat.nodes.size() - 1;
}

// Its roots come after `start`. Gives the nodes that nothing follows.
// NOLINTNEXTLINE(misc-no-recursion): bounded by kDeepestChild.
std::optional<std::vector<uint32_t>> LayOut(const GraphApi& api, Address graph,
                                            const std::vector<uint32_t>& start, int depth,
                                            FlatGraph& flat) {
  const auto listing = depth <= kDeepestChild ? api.List(graph) : std::nullopt;
  if (!listing) return std::nullopt;
  std::vector<std::vector<Address>> successors(listing->nodes.size());
  for (const GraphListing::Node& node : listing->nodes) {
    for (const uint32_t earlier : node.after) successors[earlier].push_back(node.handle);
  }
  const std::vector<uint32_t> order = OrderOf(*listing, successors);
  if (order.size() != listing->nodes.size()) return std::nullopt;
  flat.editable = flat.editable && listing->editable;

  std::vector<uint32_t> ends(order.size(), UINT32_MAX);
  std::vector<uint32_t> sinks = order.empty() ? start : std::vector<uint32_t>();
  for (const uint32_t index : order) {
    const GraphListing::Node& node = listing->nodes[index];
    std::vector<uint32_t> after = node.after.empty() ? start : std::vector<uint32_t>();
    for (const uint32_t earlier : node.after) after.push_back(ends[earlier]);
    if (std::ranges::count(after, UINT32_MAX) != 0) return std::nullopt;
    const uint32_t at =
        Add(flat, node.op, std::move(after),
            {node.handle, graph, 0, depth == 0 && node.after.empty(), successors[index]});
    ends[index] = at;
    if (node.child != 0) {
      auto inner = LayOut(api, node.child, {at}, depth + 1, flat);
      if (!inner) return std::nullopt;
      ends[index] = Add(flat, Op::kOther, std::move(*inner), {});
      flat.places[at].end = ends[index];
    }
    if (successors[index].empty()) sinks.push_back(ends[index]);
  }
  return sinks;
}

}  // namespace

std::optional<FlatGraph> Flatten(const GraphApi& api, Address graph) {
  FlatGraph flat;
  if (!LayOut(api, graph, {}, 0, flat)) return std::nullopt;
  return flat;
}

bool HaveOneShape(const std::vector<log::Node>& a, const std::vector<log::Node>& b) {
  return std::ranges::equal(a, b, [](const log::Node& one, const log::Node& other) {
    return one.record.op == other.record.op && one.after == other.after;
  });
}

}  // namespace gpuguard

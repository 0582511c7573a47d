#pragma once

#include <optional>
#include <vector>

#include "log/graph.h"
#include "model/graph_api.h"

namespace gpuguard {

// A graph with its child graphs laid out in it. A child's nodes lie between two that only give
// order. Graphs that can update one another have their nodes in the same order.
struct FlatGraph {
  struct Place {
    Address handle = 0;  // 0 for the node that ends a child graph.
    Address owner = 0;
    uint32_t end = 0;  // For the node that begins a child graph, the one that ends it.
    bool is_root = false;
    std::vector<Address> successors = {};
  };

  std::vector<log::Node> nodes;  // Of their records, only `op` is set.
  std::vector<Place> places;
  bool editable = true;
};

std::optional<FlatGraph> Flatten(const GraphApi& api, Address graph);
bool HaveOneShape(const std::vector<log::Node>& a, const std::vector<log::Node>& b);

}  // namespace gpuguard

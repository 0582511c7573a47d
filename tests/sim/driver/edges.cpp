// The edges of graphs. A call's first form has no edge data, and refuses to hide any.
#include <algorithm>

#include "tests/sim/driver/graph.h"

namespace gpuguard::sim {
namespace {

void ListEdges(const std::vector<Edge>& edges, CUgraphNode* nodes, CUgraphEdgeData* data,
               size_t* count) {
  Require(data == nullptr || nodes != nullptr);
  Require(nodes == nullptr || data != nullptr || std::ranges::none_of(edges, &Edge::annotation),
          CUDA_ERROR_LOSSY_QUERY);
  std::vector<CUgraphNode> ends(edges.size());
  std::ranges::transform(edges, ends.begin(), &Edge::from);
  ListNodes(ends, nodes, count);
  for (size_t i = 0; data != nullptr && i < *count; ++i) data[i] = edges[i].data;
}

void GetEdges(CUgraph graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* data,
              size_t* count) {
  Require((from == nullptr) == (to == nullptr));
  std::vector<Edge> edges;
  std::vector<CUgraphNode> targets;
  for (CUgraphNode node : Handles<Graph>::Get(graph).nodes) {
    edges.insert(edges.end(), node->dependencies.begin(), node->dependencies.end());
    targets.resize(edges.size(), node);
  }
  size_t room = Out(count);
  ListEdges(edges, from, data, &room);
  ListNodes(targets, to, count);
}

void GetDependents(CUgraphNode node, CUgraphNode* nodes, CUgraphEdgeData* data, size_t* count) {
  std::vector<Edge> reversed;
  for (CUgraphNode other : Handles<Node>::Get(node).graph->nodes) {
    for (const Edge& edge : other->dependencies) {
      if (edge.from == node) reversed.push_back({other, edge.data});
    }
  }
  ListEdges(reversed, nodes, data, count);
}

void AddEdges(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
              const CUgraphEdgeData* data, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    AddEdge(Handles<Graph>::Get(graph), {from[i], data != nullptr ? data[i] : CUgraphEdgeData{}},
            Handles<Node>::Get(to[i]));
  }
}

void RemoveEdges(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                 const CUgraphEdgeData* data, size_t count) {
  Require(!HasMemoryNodes(Handles<Graph>::Get(graph)));
  for (size_t i = 0; i < count; ++i) {
    Node& node = Handles<Node>::Get(to[i]);
    const Edge wanted{from[i], data != nullptr ? data[i] : CUgraphEdgeData{}};
    const auto matches = [&](const Edge& edge) {
      return edge.from == wanted.from && edge.annotation() == wanted.annotation();
    };
    Require(node.graph == graph && std::erase_if(node.dependencies, matches) != 0);
  }
}

}  // namespace

void AddEdge(const Graph& graph, const Edge& edge, Node& to) {
  Require(Handles<Node>::Get(edge.from).graph == &graph && to.graph == &graph && edge.from != &to);
  Require(std::ranges::count(to.dependencies, edge.from, &Edge::from) == 0);
  Require(edge.data.to_port == 0 && (edge.annotation() == 0 || edge.from->operation.kernel));
  Require(edge.data.type == CU_GRAPH_DEPENDENCY_TYPE_DEFAULT || to.operation.kernel);
  to.dependencies.push_back(edge);
}

#undef cuGraphGetEdges
#undef cuGraphNodeGetDependencies
#undef cuGraphNodeGetDependentNodes
#undef cuGraphAddDependencies
#undef cuGraphRemoveDependencies

extern "C" {

CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode* from, CUgraphNode* to, size_t* count) {
  return Call(__func__, [&] { GetEdges(graph, from, to, nullptr, count); });
}

CUresult cuGraphGetEdges_v2(CUgraph graph, CUgraphNode* from, CUgraphNode* to,
                            CUgraphEdgeData* data, size_t* count) {
  return Call(__func__, [&] { GetEdges(graph, from, to, data, count); });
}

CUresult cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode* nodes, size_t* count) {
  return Call(__func__,
              [&] { ListEdges(Handles<Node>::Get(node).dependencies, nodes, nullptr, count); });
}

CUresult cuGraphNodeGetDependencies_v2(CUgraphNode node, CUgraphNode* nodes, CUgraphEdgeData* data,
                                       size_t* count) {
  return Call(__func__,
              [&] { ListEdges(Handles<Node>::Get(node).dependencies, nodes, data, count); });
}

CUresult cuGraphNodeGetDependentNodes(CUgraphNode node, CUgraphNode* nodes, size_t* count) {
  return Call(__func__, [&] { GetDependents(node, nodes, nullptr, count); });
}

CUresult cuGraphNodeGetDependentNodes_v2(CUgraphNode node, CUgraphNode* nodes,
                                         CUgraphEdgeData* data, size_t* count) {
  return Call(__func__, [&] { GetDependents(node, nodes, data, count); });
}

CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                size_t count) {
  return Call(__func__, [&] { AddEdges(graph, from, to, nullptr, count); });
}

CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                   const CUgraphEdgeData* data, size_t count) {
  return Call(__func__, [&] { AddEdges(graph, from, to, data, count); });
}

CUresult cuGraphRemoveDependencies(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                   size_t count) {
  return Call(__func__, [&] { RemoveEdges(graph, from, to, nullptr, count); });
}

CUresult cuGraphRemoveDependencies_v2(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                      const CUgraphEdgeData* data, size_t count) {
  return Call(__func__, [&] { RemoveEdges(graph, from, to, data, count); });
}

}  // extern "C"
}  // namespace gpuguard::sim

#pragma once

#include <bit>
#include <span>

#include "tests/sim/driver/stream.h"

namespace gpuguard::sim {

struct Edge {
  CUgraphNode from = nullptr;
  CUgraphEdgeData data = {};

  // Zero for an ordinary edge.
  uint64_t annotation() const { return std::bit_cast<uint64_t>(data); }
};

}  // namespace gpuguard::sim

struct CUgraphNode_st {
  static constexpr char kNoun[] = "graph node";

  uint64_t id = gpuguard::sim::NextId();  // Unlike the handle, never reused.
  CUgraph graph = nullptr;
  gpuguard::sim::Operation operation;
  std::vector<gpuguard::sim::Edge> dependencies;
  // The graph of a child node, or the bodies of a conditional one.
  std::vector<CUgraph> children;
  size_t taken = 0;       // The child that runs, if there is such a one.
  uint64_t original = 0;  // In a clone, the id of the node that was copied.
};

struct CUgraph_st {
  static constexpr char kNoun[] = "graph";

  ~CUgraph_st();

  std::vector<CUgraphNode> nodes;
  // Has other owners while executable graphs exist that were made from this one.
  std::shared_ptr<char> instances = std::make_shared<char>();
};

namespace gpuguard::sim {

using Graph = CUgraph_st;
using Node = CUgraphNode_st;

bool HasMemoryNodes(const Graph& graph);
// Such a graph cannot be cloned, and has one executable graph at a time.
bool IsUnique(const Graph& graph);

// `data` is null, or holds an entry for each dependency.
CUgraphNode AddNode(Graph& graph, std::span<const CUgraphNode> dependencies, Operation operation,
                    const CUgraphEdgeData* data = nullptr);
void AddEdge(const Graph& graph, const Edge& edge, Node& to);
// With a null `out`, only counts. Spare entries become null.
void ListNodes(const std::vector<CUgraphNode>& nodes, CUgraphNode* out, size_t* count);

Operation NodeOperation(const CUDA_KERNEL_NODE_PARAMS& parameters);
Operation HostOperation(CUhostFn function, void* data);
// For the types of node that hold no graph. Fills in the address of an allocation.
Operation OperationOf(CUgraphNodeParams& any);

CUgraph Clone(const Graph& graph);

CUgraphExec Instantiate(const Graph& graph, uint64_t flags,
                        CUDA_GRAPH_INSTANTIATE_PARAMS* report = nullptr);
void LaunchGraph(CUgraphExec handle, Stream& stream);
void UploadGraph(CUgraphExec handle, Stream& stream);

}  // namespace gpuguard::sim

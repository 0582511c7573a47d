#pragma once

#include <span>

#include "tests/sim/driver/stream.h"

struct CUgraphNode_st {
  static constexpr char kNoun[] = "graph node";

  CUgraph graph = nullptr;
  gpuguard::sim::Operation operation;
  std::vector<CUgraphNode> dependencies;
  CUgraph child = nullptr;
  CUgraphNode original = nullptr;  // In a clone.
};

struct CUgraph_st {
  static constexpr char kNoun[] = "graph";

  ~CUgraph_st();

  std::vector<CUgraphNode> nodes;
};

namespace gpuguard::sim {

using Graph = CUgraph_st;
using Node = CUgraphNode_st;

CUgraphNode AddNode(Graph& graph, std::span<const CUgraphNode> dependencies, Operation operation);
CUgraphExec Instantiate(const Graph& graph);
void LaunchGraph(CUgraphExec handle, Stream& stream);

}  // namespace gpuguard::sim

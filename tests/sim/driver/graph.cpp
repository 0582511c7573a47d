// Building and reading graphs.
#include "tests/sim/driver/graph.h"

#include <algorithm>

#include "tests/sim/driver/function.h"
#include "tests/sim/driver/transfer.h"
#include "tests/sim/driver/value.h"

CUgraph_st::~CUgraph_st() {
  using gpuguard::sim::Handles;
  for (CUgraphNode node : nodes) {
    if (node->child != nullptr) Handles<CUgraph_st>::Destroy(node->child);
    Handles<CUgraphNode_st>::Destroy(node);
  }
}

namespace gpuguard::sim {
namespace {

CUgraph Clone(const Graph& graph) {
  for (CUgraphNode node : graph.nodes) {
    const CUgraphNodeType type = node->operation.type;
    Require(type != CU_GRAPH_NODE_TYPE_MEM_ALLOC && type != CU_GRAPH_NODE_TYPE_MEM_FREE,
            CUDA_ERROR_NOT_SUPPORTED);
  }
  CUgraph clone = Handles<Graph>::Create();
  std::map<CUgraphNode, CUgraphNode> copies;
  for (CUgraphNode node : graph.nodes) {
    CUgraphNode copy = copies[node] = AddNode(*clone, {}, node->operation);
    copy->original = node;
    if (node->child != nullptr) copy->child = Clone(*node->child);
  }
  for (const auto& [node, copy] : copies) {
    for (CUgraphNode before : node->dependencies) copy->dependencies.push_back(copies[before]);
  }
  return clone;
}

// With a null `out`, only counts. Spare entries become null.
void List(const std::vector<CUgraphNode>& nodes, CUgraphNode* out, size_t* count) {
  const size_t room = Out(count);
  *count = out != nullptr ? std::min(room, nodes.size()) : nodes.size();
  for (size_t i = 0; out != nullptr && i < room; ++i) out[i] = i < *count ? nodes[i] : nullptr;
}

void ListEdges(CUgraph graph, CUgraphNode* from, CUgraphNode* to, size_t* count) {
  std::vector<CUgraphNode> sources;
  std::vector<CUgraphNode> targets;
  for (CUgraphNode node : Handles<Graph>::Get(graph).nodes) {
    sources.insert(sources.end(), node->dependencies.begin(), node->dependencies.end());
    targets.resize(sources.size(), node);
  }
  size_t room = Out(count);
  List(sources, from, &room);
  List(targets, to, count);
}

void AddEdge(const Graph& graph, CUgraphNode from, Node& to) {
  Require(Handles<Node>::Get(from).graph == &graph && to.graph == &graph && from != &to);
  Require(std::ranges::count(to.dependencies, from) == 0);
  to.dependencies.push_back(from);
}

void Add(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
         Operation operation) {
  Out(node) = AddNode(Handles<Graph>::Get(graph), {after, count}, std::move(operation));
}

}  // namespace

CUgraphNode AddNode(Graph& graph, std::span<const CUgraphNode> dependencies, Operation operation) {
  for (CUgraphNode before : dependencies) Require(Handles<Node>::Get(before).graph == &graph);
  CUgraphNode node = graph.nodes.emplace_back(Handles<Node>::Create());
  node->graph = &graph;
  node->operation = std::move(operation);
  node->dependencies.assign(dependencies.begin(), dependencies.end());
  return node;
}

extern "C" {

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  return Call(__func__, [&] {
    Require(flags == 0);
    Out(graph) = Handles<Graph>::Create();
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return Call(__func__, [&] { Handles<Graph>::Destroy(graph); });
}

CUresult cuGraphClone(CUgraph* clone, CUgraph graph) {
  return Call(__func__, [&] { Out(clone) = Clone(Handles<Graph>::Get(graph)); });
}

CUresult cuGraphNodeFindInClone(CUgraphNode* node, CUgraphNode original, CUgraph clone) {
  return Call(__func__, [&] {
    const auto& nodes = Handles<Graph>::Get(clone).nodes;
    const auto found = std::ranges::find(nodes, original, &Node::original);
    Require(found != nodes.end());
    Out(node) = *found;
  });
}

CUresult cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                             size_t count) {
  return Call(__func__, [&] { Add(node, graph, after, count, {}); });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return Call(__func__, [&] {
    Add(node, graph, after, count, KernelOperation(Out(parameters), CurrentContext()));
  });
}

CUresult cuGraphAddMemsetNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_MEMSET_NODE_PARAMS* parameters, CUcontext) {
  return Call(__func__, [&] { Add(node, graph, after, count, SetOperation(Out(parameters))); });
}

CUresult cuGraphAddBatchMemOpNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                  size_t count, const CUDA_BATCH_MEM_OP_NODE_PARAMS* parameters) {
  return Call(__func__, [&] {
    const int device = GetContext(Out(parameters).ctx).device;
    Add(node, graph, after, count,
        ValueOperation({parameters->paramArray, parameters->count}, device));
  });
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                  size_t count, CUgraph child) {
  return Call(__func__, [&] {
    CUgraph clone = Clone(Handles<Graph>::Get(child));
    Add(node, graph, after, count, {.type = CU_GRAPH_NODE_TYPE_GRAPH});
    (*node)->child = clone;
  });
}

CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                const CUgraphEdgeData* data, size_t count) {
  return Call(__func__, [&] {
    for (size_t i = 0; i < count; ++i) {
      if (data != nullptr && data[i].type != 0) Fail("programmatic edges are not implemented");
      AddEdge(Handles<Graph>::Get(graph), from[i], Handles<Node>::Get(to[i]));
    }
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return Call(__func__, [&] { List(Handles<Graph>::Get(graph).nodes, nodes, count); });
}

CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* data,
                         size_t* count) {
  return Call(__func__, [&] {
    ListEdges(graph, from, to, count);
    if (data != nullptr) std::fill_n(data, *count, CUgraphEdgeData{});
  });
}

CUresult cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode* nodes, CUgraphEdgeData* data,
                                    size_t* count) {
  return Call(__func__, [&] {
    List(Handles<Node>::Get(node).dependencies, nodes, count);
    if (data != nullptr) std::fill_n(data, *count, CUgraphEdgeData{});
  });
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return Call(__func__, [&] { Out(type) = Handles<Node>::Get(node).operation.type; });
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* parameters) {
  return Call(__func__,
              [&] { Out(parameters) = Out(Handles<Node>::Get(node).operation.kernel.get()).node; });
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* graph) {
  return Call(__func__, [&] { Out(graph) = &Out(Handles<Node>::Get(node).child); });
}

}  // extern "C"
}  // namespace gpuguard::sim

// Building graphs.
#include "tests/sim/driver/graph.h"

#include <algorithm>

#include "tests/sim/driver/capture.h"
#include "tests/sim/driver/event.h"
#include "tests/sim/driver/pool.h"
#include "tests/sim/driver/transfer.h"
#include "tests/sim/driver/value.h"
#include "tests/sim/model/breaks.h"

CUgraph_st::~CUgraph_st() {
  using gpuguard::sim::Handles;
  for (CUgraphNode node : nodes) {
    for (CUgraph child : node->children) Handles<CUgraph_st>::Destroy(child);
    Handles<CUgraphNode_st>::Destroy(node);
  }
}

namespace gpuguard::sim {
namespace {

bool Has(const Graph& graph, CUgraphNodeType type) {
  return std::ranges::any_of(graph.nodes,
                             [&](CUgraphNode node) { return node->operation.type == type; });
}

void Add(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
         Operation operation, const CUgraphEdgeData* data = nullptr) {
  Out(node) = AddNode(Handles<Graph>::Get(graph), {after, count}, std::move(operation), data);
}

void AddChild(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
              CUgraph child, const CUgraphEdgeData* data = nullptr) {
  CUgraph clone = Clone(Handles<Graph>::Get(child));
  Add(node, graph, after, count, {.type = CU_GRAPH_NODE_TYPE_GRAPH}, data);
  (*node)->children = {clone};
}

// Kernels cannot set a condition here, so each keeps the value that it was made with.
std::map<CUgraphConditionalHandle, unsigned>& Conditions() {
  static auto& conditions = *new std::map<CUgraphConditionalHandle, unsigned>;
  return conditions;
}

size_t BodyTaken(const CUDA_CONDITIONAL_NODE_PARAMS& choice) {
  Require(Conditions().contains(choice.handle) && choice.size > 0);
  const unsigned value = Conditions()[choice.handle];
  if (choice.type == CU_GRAPH_COND_TYPE_SWITCH) return value;
  Require(choice.size <= (choice.type == CU_GRAPH_COND_TYPE_IF ? 2 : 1));
  if (choice.type == CU_GRAPH_COND_TYPE_WHILE && value != 0) Fail("loops are not implemented");
  return value != 0 ? 0 : 1;
}

void AddAny(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, const CUgraphEdgeData* data,
            size_t count, CUgraphNodeParams& any) {
  switch (any.type) {
    case CU_GRAPH_NODE_TYPE_GRAPH:
      return AddChild(node, graph, after, count, any.graph.graph, data);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: {
      const size_t taken = BodyTaken(any.conditional);
      Add(node, graph, after, count, {.type = any.type}, data);
      (*node)->taken = taken;
      std::generate_n(std::back_inserter((*node)->children), any.conditional.size,
                      [] { return Handles<Graph>::Create(); });
      any.conditional.phGraph_out = (*node)->children.data();
      return;
    }
    default:
      return Add(node, graph, after, count, OperationOf(any), data);
  }
}

}  // namespace

CUgraph Clone(const Graph& graph) {
  Require(!IsUnique(graph), CUDA_ERROR_NOT_SUPPORTED);
  CUgraph clone = Handles<Graph>::Create();
  std::map<CUgraphNode, CUgraphNode> copies;
  for (CUgraphNode node : graph.nodes) {
    CUgraphNode copy = copies[node] = AddNode(*clone, {}, node->operation);
    copy->original = node->id;
    for (CUgraph child : node->children) copy->children.push_back(Clone(*child));
  }
  for (const auto& [node, copy] : copies) {
    for (const Edge& edge : node->dependencies) {
      copy->dependencies.push_back({copies[edge.from], edge.data});
    }
  }
  return clone;
}

bool HasMemoryNodes(const Graph& graph) {
  return Has(graph, CU_GRAPH_NODE_TYPE_MEM_ALLOC) || Has(graph, CU_GRAPH_NODE_TYPE_MEM_FREE);
}

bool IsUnique(const Graph& graph) {
  return HasMemoryNodes(graph) || Has(graph, CU_GRAPH_NODE_TYPE_CONDITIONAL);
}

CUgraphNode AddNode(Graph& graph, std::span<const CUgraphNode> dependencies, Operation operation,
                    const CUgraphEdgeData* data) {
  Node node;
  node.graph = &graph;
  node.operation = std::move(operation);
  for (CUgraphNode before : dependencies) {
    AddEdge(graph, {before, data != nullptr ? *data++ : CUgraphEdgeData{}}, node);
  }
  return graph.nodes.emplace_back(Handles<Node>::Create(std::move(node)));
}

void ListNodes(const std::vector<CUgraphNode>& nodes, CUgraphNode* out, size_t* count) {
  const size_t room = Out(count);
  *count = out != nullptr ? std::min(room, nodes.size()) : nodes.size();
  for (size_t i = 0; out != nullptr && i < room; ++i) out[i] = i < *count ? nodes[i] : nullptr;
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
    const auto found = std::ranges::find(nodes, Handles<Node>::Get(original).id, &Node::original);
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
  return Call(__func__, [&] { Add(node, graph, after, count, NodeOperation(Out(parameters))); });
}

CUresult cuGraphAddMemsetNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_MEMSET_NODE_PARAMS* parameters, CUcontext) {
  return Call(__func__, [&] {
    Operation operation = SetOperation(Out(parameters));
    Require(!operation.set->on_host || !Broken(Break::kNoHostSetNodes));
    Add(node, graph, after, count, std::move(operation));
  });
}

CUresult cuGraphAddBatchMemOpNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                  size_t count, const CUDA_BATCH_MEM_OP_NODE_PARAMS* parameters) {
  return Call(__func__, [&] {
    const int device = GetContext(Out(parameters).ctx).device;
    Add(node, graph, after, count,
        ValueOperation({parameters->paramArray, parameters->count}, device));
  });
}

CUresult cuGraphAddEventRecordNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                   size_t count, CUevent event) {
  return Call(__func__, [&] { Add(node, graph, after, count, RecordOperation(event)); });
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                  size_t count, CUgraph child) {
  return Call(__func__, [&] { AddChild(node, graph, after, count, child); });
}

CUresult cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_MEMCPY3D* copy, CUcontext) {
  return Call(__func__, [&] { Add(node, graph, after, count, CopyOperation(Out(copy))); });
}

CUresult cuGraphAddHostNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                            size_t count, const CUDA_HOST_NODE_PARAMS* host) {
  return Call(__func__, [&] {
    Require(host != nullptr);
    Add(node, graph, after, count, HostOperation(host->fn, host->userData));
  });
}

CUresult cuGraphAddMemAllocNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                size_t count, CUDA_MEM_ALLOC_NODE_PARAMS* request) {
  return Call(__func__, [&] {
    CUgraphNodeParams any{};
    any.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC;
    any.alloc = std::bit_cast<CUDA_MEM_ALLOC_NODE_PARAMS_v2>(Out(request));
    AddAny(node, graph, after, nullptr, count, any);
    request->dptr = any.alloc.dptr;
  });
}

CUresult cuGraphAddMemFreeNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                               size_t count, CUdeviceptr address) {
  return Call(__func__, [&] { Add(node, graph, after, count, FreeOperation(address)); });
}

CUresult cuGraphAddNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                           const CUgraphEdgeData* data, size_t count, CUgraphNodeParams* any) {
  return Call(__func__, [&] { AddAny(node, graph, after, data, count, Out(any)); });
}

#undef cuGraphAddNode
CUresult cuGraphAddNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                        CUgraphNodeParams* any) {
  return Call(__func__, [&] { AddAny(node, graph, after, nullptr, count, Out(any)); });
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph graph, CUcontext,
                                        unsigned value, unsigned flags) {
  return Call(__func__, [&] {
    Handles<Graph>::Get(graph);
    Require(flags <= CU_GRAPH_COND_ASSIGN_DEFAULT);
    Conditions()[Out(handle) = NextId()] = flags != 0 ? value : 0;
  });
}

CUresult cuGraphDestroyNode(CUgraphNode node) {
  return Call(__func__, [&] {
    Graph& graph = *Handles<Node>::Get(node).graph;
    Require(!HasMemoryNodes(graph) && !IsBeingCaptured(&graph));
    std::erase(graph.nodes, node);
    for (CUgraphNode other : graph.nodes) {
      std::erase_if(other->dependencies, [&](const Edge& edge) { return edge.from == node; });
    }
    for (CUgraph child : node->children) Handles<Graph>::Destroy(child);
    Handles<Node>::Destroy(node);
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return Call(__func__, [&] {
    Require(!Broken(Break::kOpaqueGraphs), CUDA_ERROR_NOT_SUPPORTED);
    ListNodes(Handles<Graph>::Get(graph).nodes, nodes, count);
  });
}

CUresult cuGraphGetRootNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return Call(__func__, [&] {
    std::vector<CUgraphNode> roots = Handles<Graph>::Get(graph).nodes;
    std::erase_if(roots, [](CUgraphNode node) { return !node->dependencies.empty(); });
    ListNodes(roots, nodes, count);
  });
}

}  // extern "C"
}  // namespace gpuguard::sim

// Executable graphs. Their nodes run one after another, in an order that the edges allow.
#include <algorithm>

#include "tests/sim/driver/capture.h"
#include "tests/sim/driver/function.h"
#include "tests/sim/driver/graph.h"

struct CUgraphExec_st {
  static constexpr char kNoun[] = "executable graph";

  struct Step {
    CUgraphNode node;  // Only compared: the graph may be gone.
    gpuguard::sim::Operation operation;
    std::vector<size_t> dependencies;
  };

  std::vector<Step> steps;
  gpuguard::sim::Point last_launch;
};

namespace gpuguard::sim {
namespace {

using Executable = CUgraphExec_st;
using Steps = std::vector<Executable::Step>;

Work Sequence(const Steps& steps) {
  std::vector<Work> works;
  for (const auto& step : steps) {
    if (step.operation.work) works.push_back(step.operation.work);
  }
  if (works.empty()) return {};
  return [works = std::move(works)](const Engine& engine) {
    int error = 0;
    for (auto work = works.begin(); work != works.end() && error == 0 && !engine.halted; ++work) {
      error = (*work)(engine);
    }
    return error;
  };
}

Steps Sort(const Graph& graph) {
  Steps steps;
  std::map<CUgraphNode, size_t> placed;
  const auto is_placed = [&](CUgraphNode node) { return placed.contains(node); };
  while (steps.size() < graph.nodes.size()) {
    const size_t before = steps.size();
    for (CUgraphNode node : graph.nodes) {
      if (is_placed(node) || !std::ranges::all_of(node->dependencies, is_placed)) continue;
      placed[node] = steps.size();
      auto& step = steps.emplace_back(Executable::Step{node, node->operation, {}});
      for (CUgraphNode dependency : node->dependencies)
        step.dependencies.push_back(placed[dependency]);
      if (node->child != nullptr) step.operation.work = Sequence(Sort(*node->child));
    }
    Require(steps.size() > before);  // Or the edges form a cycle.
  }
  return steps;
}

CUgraphExecUpdateResult Compare(const Steps& before, const Steps& after) {
  const auto edges = &Executable::Step::dependencies;
  const auto type = [](const Executable::Step& step) { return step.operation.type; };
  if (!std::ranges::equal(before, after, {}, edges, edges)) {
    return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
  }
  return std::ranges::equal(before, after, {}, type, type)
             ? CU_GRAPH_EXEC_UPDATE_SUCCESS
             : CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
}

}  // namespace

CUgraphExec Instantiate(const Graph& graph) {
  return Handles<Executable>::Create(Executable{Sort(graph), {}});
}

void LaunchGraph(CUgraphExec handle, Stream& stream) {
  Executable& executable = Handles<Executable>::Get(handle);
  ForbidDuringCapture(stream);
  executable.last_launch =
      Enqueue(stream, {.after = {executable.last_launch}, .work = Sequence(executable.steps)});
}

extern "C" {

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return Call(__func__, [&] { Out(executable) = Instantiate(Handles<Graph>::Get(graph)); });
}

CUresult cuGraphInstantiate_v2(CUgraphExec* executable, CUgraph graph, CUgraphNode*, char*,
                               size_t) {
  return Call(__func__, [&] { Out(executable) = Instantiate(Handles<Graph>::Get(graph)); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return Call(__func__, [&] { Handles<Executable>::Destroy(executable); });
}

CUresult cuGraphExecUpdate(CUgraphExec handle, CUgraph graph, CUgraphExecUpdateResultInfo* info) {
  return Call(__func__, [&] {
    Steps& steps = Handles<Executable>::Get(handle).steps;
    const Steps update = Sort(Handles<Graph>::Get(graph));
    Out(info) = {Compare(steps, update), nullptr, nullptr};
    Require(info->result == CU_GRAPH_EXEC_UPDATE_SUCCESS, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
    for (size_t i = 0; i < steps.size(); ++i) steps[i].operation = update[i].operation;
  });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec handle, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return Call(__func__, [&] {
    Steps& steps = Handles<Executable>::Get(handle).steps;
    const auto step = std::ranges::find(steps, node, &Executable::Step::node);
    Require(step != steps.end() && step->operation.kernel);
    step->operation = KernelOperation(Out(parameters), *step->operation.kernel->node.ctx);
  });
}

}  // extern "C"
}  // namespace gpuguard::sim

// Executable graphs.
#include <algorithm>
#include <cstring>

#include "tests/sim/driver/capture.h"
#include "tests/sim/driver/event.h"
#include "tests/sim/driver/function.h"
#include "tests/sim/driver/plan.h"
#include "tests/sim/driver/transfer.h"
#include "tests/sim/model/options.h"

struct CUgraphExec_st {
  static constexpr char kNoun[] = "executable graph";

  // Replaced, never changed: launches that are queued keep the one that they began with.
  std::shared_ptr<const gpuguard::sim::Plan> plan;
  std::shared_ptr<char> instance;
  uint64_t flags = 0;
  gpuguard::sim::Point last_launch = {};
  bool uploaded = false;
};

namespace gpuguard::sim {
namespace {

using Executable = CUgraphExec_st;

// The first node that a conditional body, or a graph that is launched from the device, cannot hold.
CUgraphNode Barred(const Graph& graph, bool restricted) {
  for (CUgraphNode node : graph.nodes) {
    const CUgraphNodeType type = node->operation.type;
    if (restricted &&
        (type == CU_GRAPH_NODE_TYPE_HOST || type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP ||
         type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || type == CU_GRAPH_NODE_TYPE_MEM_FREE ||
         type == CU_GRAPH_NODE_TYPE_EVENT_RECORD)) {
      return node;
    }
    for (CUgraph child : node->children) {
      CUgraphNode barred = Barred(*child, restricted || type == CU_GRAPH_NODE_TYPE_CONDITIONAL);
      if (barred != nullptr) return barred;
    }
  }
  return nullptr;
}

Plan::Step* FindStep(Plan& plan, uint64_t id) {
  for (Plan::Step& step : plan.steps) {
    if (step.id == id) return &step;
    for (Plan& child : step.children) {
      if (Plan::Step* found = FindStep(child, id)) return found;
    }
  }
  return nullptr;
}

// The node must still be in the graph that was instantiated.
template <class Change>
void ChangeStep(CUgraphExec handle, CUgraphNode node, const Change& change) {
  Executable& executable = Handles<Executable>::Get(handle);
  Require(Handles<Node>::Exists(node));
  const auto plan = std::make_shared<Plan>(*executable.plan);
  change(Out(FindStep(*plan, node->id)));
  executable.plan = plan;
}

void Replace(Plan::Step& step, Operation operation) {
  Require(MayReplace(step.operation, operation));
  step.operation = std::move(operation);
}

void ReplaceChild(Plan::Step& step, CUgraph child) {
  Require(step.operation.type == CU_GRAPH_NODE_TYPE_GRAPH);
  Require(Update(step.children.front(), PlanOf(Handles<Graph>::Get(child))).result ==
          CU_GRAPH_EXEC_UPDATE_SUCCESS);
}

bool& Enabled(Plan::Step& step) {
  const Operation& operation = step.operation;
  Require(operation.kernel || operation.set || operation.type == CU_GRAPH_NODE_TYPE_MEMCPY);
  return step.enabled;
}

CUresult UpdateAll(CUgraphExec handle, CUgraph graph, CUgraphExecUpdateResultInfo& info) {
  info = {CU_GRAPH_EXEC_UPDATE_ERROR, nullptr, nullptr};
  Executable& executable = Handles<Executable>::Get(handle);
  const auto plan = std::make_shared<Plan>(*executable.plan);
  info = Update(*plan, PlanOf(Handles<Graph>::Get(graph)));
  if (info.result != CU_GRAPH_EXEC_UPDATE_SUCCESS) return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
  executable.plan = plan;
  return CUDA_SUCCESS;
}

void ListOperations(const Plan& plan, std::vector<const Operation*>& operations) {
  for (const Plan::Step& step : plan.steps) {
    if (step.enabled) operations.push_back(&step.operation);
    if (step.taken < step.children.size()) ListOperations(step.children[step.taken], operations);
  }
}

// Twins cannot call cudaGraphLaunch, so a foreign kernel of this name stands for one that does.
const Executable* TailLaunchOf(const Operation& operation) {
  if (!operation.kernel) return nullptr;
  const CUDA_KERNEL_NODE_PARAMS& node = operation.kernel->node;
  const void* function = node.func != nullptr ? static_cast<void*>(node.func) : node.kern;
  if (!Handles<Function>::Exists(function) ||
      Handles<Function>::Get(function).kernel->name() != "tail_launch") {
    return nullptr;
  }
  void* handle = nullptr;
  std::memcpy(&handle, operation.kernel->arguments.at(0), sizeof handle);
  const Executable& executable = Handles<Executable>::Get(handle);
  if ((executable.flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) == 0 || !executable.uploaded) {
    Fail("a kernel launches a graph that was not instantiated for that, and uploaded");
  }
  return &executable;
}

}  // namespace

CUgraphExec Instantiate(const Graph& graph, uint64_t flags, CUDA_GRAPH_INSTANTIATE_PARAMS* report) {
  CUDA_GRAPH_INSTANTIATE_PARAMS unwanted{};
  if (report == nullptr) report = &unwanted;
  report->hErrNode_out = Barred(graph, (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0);
  report->result_out = report->hErrNode_out != nullptr
                           ? CUDA_GRAPH_INSTANTIATE_NODE_OPERATION_NOT_SUPPORTED
                           : CUDA_GRAPH_INSTANTIATE_ERROR;
  Require(report->hErrNode_out == nullptr);
  Require(!IsUnique(graph) || graph.instances.use_count() == 1, CUDA_ERROR_NOT_SUPPORTED);
  auto plan = std::make_shared<const Plan>(PlanOf(graph));
  report->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
  return Handles<Executable>::Create(Executable{std::move(plan), graph.instances, flags});
}

void LaunchGraph(CUgraphExec handle, Stream& stream) {
  static uint64_t launches = 0;
  Executable& executable = Handles<Executable>::Get(handle);
  ForbidDuringCapture(stream);
  const uint64_t seed = (GetOptions().seed << 32) + launches++;
  executable.last_launch =
      Enqueue(stream, {.after = {executable.last_launch}, .work = WorkOf(executable.plan, seed)});
  executable.uploaded = true;
  std::vector<const Operation*> operations;
  ListOperations(*executable.plan, operations);
  for (const Operation* operation : operations) {
    if (operation->event != nullptr) RecordEventAt(operation->event, executable.last_launch);
  }
  // A graph is complete only when those are that its kernels have launched.
  for (const Operation* operation : operations) {
    if (const Executable* tail = TailLaunchOf(*operation)) {
      executable.last_launch = Enqueue(stream, {.after = {}, .work = WorkOf(tail->plan, seed)});
    }
  }
}

void UploadGraph(CUgraphExec handle, Stream& stream) {
  Executable& executable = Handles<Executable>::Get(handle);
  ForbidDuringCapture(stream);
  executable.last_launch = Enqueue(stream, {.after = {executable.last_launch}, .work = {}});
  executable.uploaded = true;
}

extern "C" {

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long flags) {
  return Call(__func__, [&] { Out(executable) = Instantiate(Handles<Graph>::Get(graph), flags); });
}

CUresult cuGraphInstantiate_v2(CUgraphExec* executable, CUgraph graph, CUgraphNode*, char*,
                               size_t) {
  return Call(__func__, [&] { Out(executable) = Instantiate(Handles<Graph>::Get(graph), 0); });
}

CUresult cuGraphExecGetFlags(CUgraphExec handle, cuuint64_t* flags) {
  return Call(__func__, [&] {
    Out(flags) = Handles<Executable>::Get(handle).flags & ~CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD;
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return Call(__func__, [&] { Handles<Executable>::Destroy(executable); });
}

CUresult cuGraphExecUpdate_v2(CUgraphExec handle, CUgraph graph,
                              CUgraphExecUpdateResultInfo* info) {
  return Call(__func__, [&] { return UpdateAll(handle, graph, Out(info)); });
}

#undef cuGraphExecUpdate
CUresult cuGraphExecUpdate(CUgraphExec handle, CUgraph graph, CUgraphNode* error_node,
                           CUgraphExecUpdateResult* result) {
  return Call(__func__, [&] {
    CUgraphExecUpdateResultInfo info{};
    const CUresult code = UpdateAll(handle, graph, info);
    OutIfWanted(error_node, info.errorNode);
    OutIfWanted(result, info.result);
    return code;
  });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec handle, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return Call(__func__, [&] {
    ChangeStep(handle, node, [&](Plan::Step& step) {
      Replace(step, KernelOperation(Out(parameters), *Out(step.operation.kernel.get()).node.ctx));
    });
  });
}

CUresult cuGraphExecMemsetNodeSetParams(CUgraphExec handle, CUgraphNode node,
                                        const CUDA_MEMSET_NODE_PARAMS* parameters, CUcontext) {
  return Call(__func__, [&] {
    ChangeStep(handle, node,
               [&](Plan::Step& step) { Replace(step, SetOperation(Out(parameters))); });
  });
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec handle, CUgraphNode node, CUgraph child) {
  return Call(__func__, [&] {
    ChangeStep(handle, node, [&](Plan::Step& step) { ReplaceChild(step, child); });
  });
}

CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec handle, CUgraphNode node,
                                        const CUDA_MEMCPY3D* copy, CUcontext) {
  return Call(__func__, [&] {
    Require(Out(copy).Height == 1 && copy->Depth == 1);
    ChangeStep(handle, node, [&](Plan::Step& step) { Replace(step, CopyOperation(*copy)); });
  });
}

CUresult cuGraphExecNodeSetParams(CUgraphExec handle, CUgraphNode node, CUgraphNodeParams* any) {
  return Call(__func__, [&] {
    ChangeStep(handle, node, [&](Plan::Step& step) {
      Require(Out(any).type == step.operation.type);
      Require(step.operation.block == 0, CUDA_ERROR_NOT_SUPPORTED);
      if (any->type == CU_GRAPH_NODE_TYPE_GRAPH) return ReplaceChild(step, any->graph.graph);
      Replace(step, OperationOf(*any));
    });
  });
}

CUresult cuGraphNodeSetEnabled(CUgraphExec handle, CUgraphNode node, unsigned enabled) {
  return Call(__func__, [&] {
    ChangeStep(handle, node, [&](Plan::Step& step) { Enabled(step) = enabled != 0; });
  });
}

CUresult cuGraphNodeGetEnabled(CUgraphExec handle, CUgraphNode node, unsigned* enabled) {
  return Call(__func__, [&] {
    ChangeStep(handle, node, [&](Plan::Step& step) { Out(enabled) = Enabled(step); });
  });
}

}  // extern "C"
}  // namespace gpuguard::sim

// Making and destroying streams, events and graphs.
#include "tests/sim/runtime/registry.h"

namespace gpuguard::sim {
namespace {

int KernelNode(const cudaKernelNodeParams* in, CUDA_KERNEL_NODE_PARAMS* out) {
  if (in == nullptr) return cudaErrorInvalidValue;
  *out = {nullptr,          in->gridDim.x,  in->gridDim.y,  in->gridDim.z,
          in->blockDim.x,   in->blockDim.y, in->blockDim.z, in->sharedMemBytes,
          in->kernelParams, in->extra,      nullptr,        nullptr};
  return FindFunction(in->func, &out->func);
}

}  // namespace

extern "C" {

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return Forward(&Driver::StreamCreateWithPriority, stream, 0, 0);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return Forward(&Driver::StreamCreateWithPriority, stream, flags, 0);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return Forward(&Driver::StreamCreateWithPriority, stream, flags, priority);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return Forward(&Driver::StreamDestroy, stream);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return Forward(&Driver::ThreadExchangeStreamCaptureMode, As<CUstreamCaptureMode>(mode));
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return Forward(&Driver::EventCreate, event, 0); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return Forward(&Driver::EventCreate, event, flags);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { return Forward(&Driver::EventDestroy, event); }

cudaError_t cudaEventQuery(cudaEvent_t event) { return Forward(&Driver::EventQuery, event); }

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Forward(&Driver::EventSynchronize, event);
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return Forward(&Driver::EventElapsedTime, milliseconds, start, end);
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags) {
  return Forward(&Driver::GraphCreate, graph, flags);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return Forward(&Driver::GraphDestroy, graph); }

cudaError_t cudaGraphClone(cudaGraph_t* clone, cudaGraph_t graph) {
  return Forward(&Driver::GraphClone, clone, graph);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return Forward(&Driver::GraphGetNodes, graph, nodes, count);
}

#if CUDA_VERSION >= 13000
cudaError_t cudaGraphGetEdges(cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to,
                              cudaGraphEdgeData* data, size_t* count) {
  return Forward(&Driver::GraphGetEdges, graph, from, to, As<CUgraphEdgeData>(data), count);
}
#else
cudaError_t cudaGraphGetEdges(cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to,
                              size_t* count) {
  return Forward(&Driver::GraphGetEdges, graph, from, to, nullptr, count);
}
#endif

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* type) {
  return Forward(&Driver::GraphNodeGetType, node, As<CUgraphNodeType>(type));
}

cudaError_t cudaGraphAddEmptyNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                  const cudaGraphNode_t* after, size_t count) {
  return Forward(&Driver::GraphAddEmptyNode, node, graph, after, count);
}

cudaError_t cudaGraphAddChildGraphNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                       const cudaGraphNode_t* after, size_t count,
                                       cudaGraph_t child) {
  return Forward(&Driver::GraphAddChildGraphNode, node, graph, after, count, child);
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* after, size_t count,
                                   const cudaKernelNodeParams* parameters) {
  return Call([&](const Driver& cu) -> int {
    CUDA_KERNEL_NODE_PARAMS converted{};
    SIM_TRY(KernelNode(parameters, &converted));
    return cu.GraphAddKernelNode(node, graph, after, count, &converted);
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long flags) {
  return Forward(&Driver::GraphInstantiateWithFlags, executable, graph, flags);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  return Forward(&Driver::GraphInstantiateWithFlags, executable, graph, flags);
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo* info) {
  return Forward(&Driver::GraphExecUpdate, executable, graph,
                 As<CUgraphExecUpdateResultInfo>(info));
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* parameters) {
  return Call([&](const Driver& cu) -> int {
    CUDA_KERNEL_NODE_PARAMS converted{};
    SIM_TRY(KernelNode(parameters, &converted));
    return cu.GraphExecKernelNodeSetParams(executable, node, &converted);
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return Forward(&Driver::GraphExecDestroy, executable);
}

}  // extern "C"
}  // namespace gpuguard::sim

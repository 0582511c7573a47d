// Graphs and executable graphs.
#include <bit>
#include <utility>

#include "tests/sim/runtime/registry.h"
#include "tests/sim/runtime/volume.h"

// CUDA 13 gave the plain names to the forms that take edge data.
#if CUDA_VERSION >= 13000
#define SIM_WITH_EDGE_DATA(name) name
#else
#define SIM_WITH_EDGE_DATA(name) name##_v2
#endif

namespace gpuguard::sim {
namespace {

// Calls `function` with the leading arguments, and then the driver's form of the parameters.
template <class Function, class... Arguments>
cudaError_t WithKernel(const cudaKernelNodeParams* in, Function Driver::*function,
                       Arguments... arguments) {
  if (in == nullptr) return Finish(cudaErrorInvalidValue);
  return Call([&](const Driver& cu) -> int {
    CUDA_KERNEL_NODE_PARAMS out = {
        nullptr,          in->gridDim.x,  in->gridDim.y,  in->gridDim.z,
        in->blockDim.x,   in->blockDim.y, in->blockDim.z, in->sharedMemBytes,
        in->kernelParams, in->extra,      nullptr,        nullptr};
    SIM_TRY(FindFunction(in->func, &out.func));
    return (cu.*function)(arguments..., &out);
  });
}

template <class Body>
cudaError_t WithContext(const Body& body) {
  return Call([&](const Driver& cu) -> int {
    CUcontext context = nullptr;
    SIM_TRY(cu.CtxGetCurrent(&context));
    return body(cu, context);
  });
}

cudaError_t AddCopy(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                    size_t count, const cudaMemcpy3DParms* parameters) {
  if (parameters == nullptr) return Finish(cudaErrorInvalidValue);
  return WithContext([&](const Driver& cu, CUcontext context) {
    const CUDA_MEMCPY3D copy = DriverCopy(cu, parameters);
    return cu.GraphAddMemcpyNode(node, graph, after, count, &copy, context);
  });
}

int Convert(const Driver& cu, CUcontext context, const cudaGraphNodeParams& in,
            CUgraphNodeParams& out) {
  out.type = static_cast<CUgraphNodeType>(in.type);
  switch (in.type) {
    case cudaGraphNodeTypeKernel: {
      const auto& [grid, block] = std::pair(in.kernel.gridDim, in.kernel.blockDim);
      out.kernel = {nullptr,
                    grid.x,
                    grid.y,
                    grid.z,
                    block.x,
                    block.y,
                    block.z,
                    in.kernel.sharedMemBytes,
                    in.kernel.kernelParams,
                    in.kernel.extra,
                    nullptr,
                    nullptr};
      return FindFunction(in.kernel.func, &out.kernel.func);
    }
    case cudaGraphNodeTypeMemcpy:
      out.memcpy = {0, 0, context, DriverCopy(cu, &in.memcpy.copyParams)};
      break;
    case cudaGraphNodeTypeMemset: {
      const auto& set = in.memset;
      out.memset = {Address(set.dst), set.pitch,  set.value, set.elementSize,
                    set.width,        set.height, context};
      break;
    }
    case cudaGraphNodeTypeHost:
      out.host = {in.host.fn, in.host.userData};
      break;
    case cudaGraphNodeTypeGraph:
      out.graph.graph = in.graph.graph;
      break;
    case cudaGraphNodeTypeEventRecord:
      out.eventRecord.event = in.eventRecord.event;
      break;
    case cudaGraphNodeTypeMemAlloc:
      out.alloc = std::bit_cast<CUDA_MEM_ALLOC_NODE_PARAMS_v2>(in.alloc);
      break;
    case cudaGraphNodeTypeMemFree:
      out.free.dptr = Address(in.free.dptr);
      break;
    case cudaGraphNodeTypeConditional:
      out.conditional = {in.conditional.handle,
                         static_cast<CUgraphConditionalNodeType>(in.conditional.type),
                         in.conditional.size, nullptr, context};
      break;
    default:
      break;
  }
  return 0;
}

// As WithKernel, for the parameters of any node.
template <class Function, class... Arguments>
cudaError_t WithAny(cudaGraphNodeParams* in, Function Driver::*function, Arguments... arguments) {
  if (in == nullptr) return Finish(cudaErrorInvalidValue);
  return WithContext([&](const Driver& cu, CUcontext context) -> int {
    CUgraphNodeParams out{};
    SIM_TRY(Convert(cu, context, *in, out));
    SIM_TRY((cu.*function)(arguments..., &out));
    if (in->type == cudaGraphNodeTypeConditional) {
      in->conditional.phGraph_out = out.conditional.phGraph_out;
    } else if (in->type == cudaGraphNodeTypeMemAlloc) {
      in->alloc.dptr = reinterpret_cast<void*>(out.alloc.dptr);
    }
    return 0;
  });
}

cudaError_t SetCopy(cudaGraphExec_t executable, cudaGraphNode_t node,
                    const cudaMemcpy3DParms* parameters) {
  if (parameters == nullptr) return Finish(cudaErrorInvalidValue);
  return WithContext([&](const Driver& cu, CUcontext context) {
    const CUDA_MEMCPY3D copy = DriverCopy(cu, parameters);
    return cu.GraphExecMemcpyNodeSetParams(executable, node, &copy, context);
  });
}

}  // namespace

extern "C" {

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags) {
  return Forward(&Driver::GraphCreate, graph, flags);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return Forward(&Driver::GraphDestroy, graph); }

cudaError_t cudaGraphClone(cudaGraph_t* clone, cudaGraph_t graph) {
  return Forward(&Driver::GraphClone, clone, graph);
}

cudaError_t cudaGraphNodeFindInClone(cudaGraphNode_t* node, cudaGraphNode_t original,
                                     cudaGraph_t clone) {
  return Forward(&Driver::GraphNodeFindInClone, node, original, clone);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return Forward(&Driver::GraphGetNodes, graph, nodes, count);
}

cudaError_t cudaGraphGetRootNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return Forward(&Driver::GraphGetRootNodes, graph, nodes, count);
}

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* type) {
  return Forward(&Driver::GraphNodeGetType, node, As<CUgraphNodeType>(type));
}

cudaError_t cudaGraphDestroyNode(cudaGraphNode_t node) {
  return Forward(&Driver::GraphDestroyNode, node);
}

cudaError_t SIM_WITH_EDGE_DATA(cudaGraphGetEdges)(cudaGraph_t graph, cudaGraphNode_t* from,
                                                  cudaGraphNode_t* to, cudaGraphEdgeData* data,
                                                  size_t* count) {
  return Forward(&Driver::GraphGetEdges, graph, from, to, As<CUgraphEdgeData>(data), count);
}

cudaError_t SIM_WITH_EDGE_DATA(cudaGraphAddDependencies)(cudaGraph_t graph,
                                                         const cudaGraphNode_t* from,
                                                         const cudaGraphNode_t* to,
                                                         const cudaGraphEdgeData* data,
                                                         size_t count) {
  return Forward(&Driver::GraphAddDependencies, graph, from, to, As<const CUgraphEdgeData>(data),
                 count);
}

cudaError_t SIM_WITH_EDGE_DATA(cudaGraphRemoveDependencies)(cudaGraph_t graph,
                                                            const cudaGraphNode_t* from,
                                                            const cudaGraphNode_t* to,
                                                            const cudaGraphEdgeData* data,
                                                            size_t count) {
  return Forward(&Driver::GraphRemoveDependencies, graph, from, to, As<const CUgraphEdgeData>(data),
                 count);
}

cudaError_t SIM_WITH_EDGE_DATA(cudaGraphAddNode)(cudaGraphNode_t* node, cudaGraph_t graph,
                                                 const cudaGraphNode_t* after,
                                                 const cudaGraphEdgeData* data, size_t count,
                                                 cudaGraphNodeParams* parameters) {
  return WithAny(parameters, &Driver::GraphAddNode, node, graph, after,
                 As<const CUgraphEdgeData>(data), count);
}

cudaError_t SIM_WITH_EDGE_DATA(cudaGraphNodeGetDependencies)(cudaGraphNode_t node,
                                                             cudaGraphNode_t* nodes,
                                                             cudaGraphEdgeData* data,
                                                             size_t* count) {
  return Forward(&Driver::GraphNodeGetDependencies, node, nodes, As<CUgraphEdgeData>(data), count);
}

cudaError_t SIM_WITH_EDGE_DATA(cudaGraphNodeGetDependentNodes)(cudaGraphNode_t node,
                                                               cudaGraphNode_t* nodes,
                                                               cudaGraphEdgeData* data,
                                                               size_t* count) {
  return Forward(&Driver::GraphNodeGetDependentNodes, node, nodes, As<CUgraphEdgeData>(data),
                 count);
}

#if CUDA_VERSION < 13000
cudaError_t cudaGraphNodeGetDependencies(cudaGraphNode_t node, cudaGraphNode_t* nodes,
                                         size_t* count) {
  return Forward(&Driver::GraphNodeGetDependencies, node, nodes, nullptr, count);
}

cudaError_t cudaGraphNodeGetDependentNodes(cudaGraphNode_t node, cudaGraphNode_t* nodes,
                                           size_t* count) {
  return Forward(&Driver::GraphNodeGetDependentNodes, node, nodes, nullptr, count);
}

cudaError_t cudaGraphGetEdges(cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to,
                              size_t* count) {
  return Forward(&Driver::GraphGetEdges, graph, from, to, nullptr, count);
}

cudaError_t cudaGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t* from,
                                     const cudaGraphNode_t* to, size_t count) {
  return Forward(&Driver::GraphAddDependencies, graph, from, to, nullptr, count);
}

cudaError_t cudaGraphRemoveDependencies(cudaGraph_t graph, const cudaGraphNode_t* from,
                                        const cudaGraphNode_t* to, size_t count) {
  return Forward(&Driver::GraphRemoveDependencies, graph, from, to, nullptr, count);
}

cudaError_t cudaGraphAddNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                             size_t count, cudaGraphNodeParams* parameters) {
  return WithAny(parameters, &Driver::GraphAddNode, node, graph, after, nullptr, count);
}
#endif

cudaError_t cudaGraphConditionalHandleCreate(cudaGraphConditionalHandle* handle, cudaGraph_t graph,
                                             unsigned value, unsigned flags) {
  return WithContext([&](const Driver& cu, CUcontext context) {
    return cu.GraphConditionalHandleCreate(As<CUgraphConditionalHandle>(handle), graph, context,
                                           value, flags);
  });
}

cudaError_t cudaGraphAddEmptyNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                  const cudaGraphNode_t* after, size_t count) {
  return Forward(&Driver::GraphAddEmptyNode, node, graph, after, count);
}

cudaError_t cudaGraphAddEventRecordNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                        const cudaGraphNode_t* after, size_t count,
                                        cudaEvent_t event) {
  return Forward(&Driver::GraphAddEventRecordNode, node, graph, after, count, event);
}

cudaError_t cudaGraphAddChildGraphNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                       const cudaGraphNode_t* after, size_t count,
                                       cudaGraph_t child) {
  return Forward(&Driver::GraphAddChildGraphNode, node, graph, after, count, child);
}

cudaError_t cudaGraphChildGraphNodeGetGraph(cudaGraphNode_t node, cudaGraph_t* graph) {
  return Forward(&Driver::GraphChildGraphNodeGetGraph, node, graph);
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* after, size_t count,
                                   const cudaKernelNodeParams* parameters) {
  return WithKernel(parameters, &Driver::GraphAddKernelNode, node, graph, after, count);
}

cudaError_t cudaGraphKernelNodeGetParams(cudaGraphNode_t node, cudaKernelNodeParams* out) {
  if (out == nullptr) return Finish(cudaErrorInvalidValue);
  return Call([&](const Driver& cu) -> int {
    CUDA_KERNEL_NODE_PARAMS in{};
    SIM_TRY(cu.GraphKernelNodeGetParams(node, &in));
    *out = {const_cast<void*>(FindStub(in.kern)),
            {in.gridDimX, in.gridDimY, in.gridDimZ},
            {in.blockDimX, in.blockDimY, in.blockDimZ},
            in.sharedMemBytes,
            in.kernelParams,
            in.extra};
    return out->func != nullptr ? cudaSuccess : cudaErrorInvalidDeviceFunction;
  });
}

cudaError_t cudaGraphKernelNodeSetParams(cudaGraphNode_t node,
                                         const cudaKernelNodeParams* parameters) {
  return WithKernel(parameters, &Driver::GraphKernelNodeSetParams, node);
}

cudaError_t cudaGraphAddMemsetNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* after, size_t count,
                                   const cudaMemsetParams* parameters) {
  return WithContext([&](const Driver& cu, CUcontext context) {
    return cu.GraphAddMemsetNode(node, graph, after, count,
                                 As<const CUDA_MEMSET_NODE_PARAMS>(parameters), context);
  });
}

cudaError_t cudaGraphAddMemcpyNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* after, size_t count,
                                   const cudaMemcpy3DParms* parameters) {
  return AddCopy(node, graph, after, count, parameters);
}

cudaError_t cudaGraphAddMemcpyNode1D(cudaGraphNode_t* node, cudaGraph_t graph,
                                     const cudaGraphNode_t* after, size_t count, void* to,
                                     const void* from, size_t size, cudaMemcpyKind kind) {
  const cudaMemcpy3DParms copy = Plane(to, size, from, size, size, 1, kind);
  return AddCopy(node, graph, after, count, &copy);
}

cudaError_t cudaGraphAddHostNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                 const cudaGraphNode_t* after, size_t count,
                                 const cudaHostNodeParams* host) {
  return Forward(&Driver::GraphAddHostNode, node, graph, after, count,
                 As<const CUDA_HOST_NODE_PARAMS>(host));
}

cudaError_t cudaGraphAddMemAllocNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                     const cudaGraphNode_t* after, size_t count,
                                     cudaMemAllocNodeParams* request) {
  return Forward(&Driver::GraphAddMemAllocNode, node, graph, after, count,
                 As<CUDA_MEM_ALLOC_NODE_PARAMS>(request));
}

cudaError_t cudaGraphAddMemFreeNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                    const cudaGraphNode_t* after, size_t count, void* block) {
  return Forward(&Driver::GraphAddMemFreeNode, node, graph, after, count, Address(block));
}

cudaError_t cudaGraphMemsetNodeGetParams(cudaGraphNode_t node, cudaMemsetParams* set) {
  return Forward(&Driver::GraphMemsetNodeGetParams, node, As<CUDA_MEMSET_NODE_PARAMS>(set));
}

cudaError_t cudaGraphMemsetNodeSetParams(cudaGraphNode_t node, const cudaMemsetParams* set) {
  return Forward(&Driver::GraphMemsetNodeSetParams, node, As<const CUDA_MEMSET_NODE_PARAMS>(set));
}

cudaError_t cudaGraphMemcpyNodeGetParams(cudaGraphNode_t node, cudaMemcpy3DParms* out) {
  if (out == nullptr) return Finish(cudaErrorInvalidValue);
  return Call([&](const Driver& cu) -> int {
    CUDA_MEMCPY3D copy{};
    SIM_TRY(cu.GraphMemcpyNodeGetParams(node, &copy));
    *out = RuntimeCopy(cu, copy);
    return 0;
  });
}

cudaError_t cudaGraphMemcpyNodeSetParams(cudaGraphNode_t node, const cudaMemcpy3DParms* in) {
  if (in == nullptr) return Finish(cudaErrorInvalidValue);
  return Call([&](const Driver& cu) {
    const CUDA_MEMCPY3D copy = DriverCopy(cu, in);
    return cu.GraphMemcpyNodeSetParams(node, &copy);
  });
}

cudaError_t cudaGraphNodeSetParams(cudaGraphNode_t node, cudaGraphNodeParams* parameters) {
  return WithAny(parameters, &Driver::GraphNodeSetParams, node);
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
  return WithKernel(parameters, &Driver::GraphExecKernelNodeSetParams, executable, node);
}

cudaError_t cudaGraphExecMemsetNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaMemsetParams* parameters) {
  return WithContext([&](const Driver& cu, CUcontext context) {
    return cu.GraphExecMemsetNodeSetParams(executable, node,
                                           As<const CUDA_MEMSET_NODE_PARAMS>(parameters), context);
  });
}

cudaError_t cudaGraphExecChildGraphNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                                 cudaGraph_t child) {
  return Forward(&Driver::GraphExecChildGraphNodeSetParams, executable, node, child);
}

cudaError_t cudaGraphExecMemcpyNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaMemcpy3DParms* parameters) {
  return SetCopy(executable, node, parameters);
}

cudaError_t cudaGraphExecMemcpyNodeSetParams1D(cudaGraphExec_t executable, cudaGraphNode_t node,
                                               void* to, const void* from, size_t size,
                                               cudaMemcpyKind kind) {
  const cudaMemcpy3DParms copy = Plane(to, size, from, size, size, 1, kind);
  return SetCopy(executable, node, &copy);
}

cudaError_t cudaGraphExecNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                       cudaGraphNodeParams* parameters) {
  return WithAny(parameters, &Driver::GraphExecNodeSetParams, executable, node);
}

cudaError_t cudaGraphNodeSetEnabled(cudaGraphExec_t executable, cudaGraphNode_t node,
                                    unsigned enabled) {
  return Forward(&Driver::GraphNodeSetEnabled, executable, node, enabled);
}

cudaError_t cudaGraphNodeGetEnabled(cudaGraphExec_t executable, cudaGraphNode_t node,
                                    unsigned* enabled) {
  return Forward(&Driver::GraphNodeGetEnabled, executable, node, enabled);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return Forward(&Driver::GraphExecDestroy, executable);
}

}  // extern "C"
}  // namespace gpuguard::sim

// Reading and changing the parameters of a graph's nodes.
#include <utility>

#include "tests/sim/driver/event.h"
#include "tests/sim/driver/function.h"
#include "tests/sim/driver/graph.h"
#include "tests/sim/driver/pool.h"
#include "tests/sim/driver/transfer.h"
#include "tests/sim/driver/value.h"
#include "tests/sim/model/memory.h"

namespace gpuguard::sim {
namespace {

Operation& OfType(CUgraphNode node, CUgraphNodeType type) {
  Require(Handles<Node>::Get(node).operation.type == type);
  return node->operation;
}

Operation AllocateForNode(CUDA_MEM_ALLOC_NODE_PARAMS_v2& request) {
  Require(request.poolProps.allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
          request.poolProps.location.type == CU_MEM_LOCATION_TYPE_DEVICE);
  Operation operation = AllocOperation(request.poolProps.location.id, request.bytesize);
  for (const CUmemAccessDesc& rule : std::span(request.accessDescs, request.accessDescCount)) {
    Grant(operation.block, CheckDevice(rule.location.id),
          rule.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE);
  }
  request.dptr = operation.block;
  return operation;
}

}  // namespace

// A function brings its context. A CUkernel runs in the one that is given, or the current one.
Operation NodeOperation(const CUDA_KERNEL_NODE_PARAMS& parameters) {
  CUcontext own =
      parameters.func != nullptr ? Handles<Function>::Get(parameters.func).context : nullptr;
  return KernelOperation(parameters, GetContext(own != nullptr ? own : parameters.ctx));
}

Operation HostOperation(CUhostFn function, void* data) {
  Require(function != nullptr);
  const auto work = [function, data](const Engine&) {
    const InHostFunction scope;
    function(data);
    return 0;
  };
  return {.type = CU_GRAPH_NODE_TYPE_HOST, .work = work};
}

Operation OperationOf(CUgraphNodeParams& any) {
  switch (any.type) {
    case CU_GRAPH_NODE_TYPE_EMPTY:
      return {};
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return NodeOperation(std::bit_cast<CUDA_KERNEL_NODE_PARAMS>(any.kernel));
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return CopyOperation(any.memcpy.copyParams);
    case CU_GRAPH_NODE_TYPE_MEMSET: {
      const auto& set = any.memset;
      return SetOperation({set.dst, set.pitch, set.value, set.elementSize, set.width, set.height});
    }
    case CU_GRAPH_NODE_TYPE_HOST:
      return HostOperation(any.host.fn, any.host.userData);
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      return RecordOperation(any.eventRecord.event);
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      return AllocateForNode(any.alloc);
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      return FreeOperation(any.free.dptr);
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      return ValueOperation({any.memOp.paramArray, any.memOp.count},
                            GetContext(any.memOp.ctx).device);
    default:
      Fail("nodes of type %d are not implemented for this call", any.type);
  }
}

extern "C" {

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return Call(__func__, [&] { Out(type) = Handles<Node>::Get(node).operation.type; });
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* parameters) {
  return Call(__func__,
              [&] { Out(parameters) = Out(Handles<Node>::Get(node).operation.kernel.get()).node; });
}

CUresult cuGraphKernelNodeSetParams(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return Call(__func__, [&] {
    Require(Handles<Node>::Get(node).operation.kernel != nullptr);
    node->operation = NodeOperation(Out(parameters));
  });
}

CUresult cuGraphMemsetNodeGetParams(CUgraphNode node, CUDA_MEMSET_NODE_PARAMS* parameters) {
  return Call(__func__,
              [&] { Out(parameters) = Out(Handles<Node>::Get(node).operation.set.get()).node; });
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* graph) {
  return Call(__func__, [&] {
    Require(Handles<Node>::Get(node).operation.type == CU_GRAPH_NODE_TYPE_GRAPH);
    Out(graph) = node->children.front();
  });
}

CUresult cuGraphMemsetNodeSetParams(CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS* parameters) {
  return Call(__func__,
              [&] { OfType(node, CU_GRAPH_NODE_TYPE_MEMSET) = SetOperation(Out(parameters)); });
}

CUresult cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D* copy) {
  return Call(__func__, [&] { Out(copy) = *OfType(node, CU_GRAPH_NODE_TYPE_MEMCPY).copy; });
}

CUresult cuGraphMemcpyNodeSetParams(CUgraphNode node, const CUDA_MEMCPY3D* copy) {
  return Call(__func__,
              [&] { OfType(node, CU_GRAPH_NODE_TYPE_MEMCPY) = CopyOperation(Out(copy)); });
}

CUresult cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS* request) {
  return Call(__func__, [&] {
    const Operation& operation = OfType(node, CU_GRAPH_NODE_TYPE_MEM_ALLOC);
    Out(request) = {};
    request->poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    request->poolProps.location = {CU_MEM_LOCATION_TYPE_DEVICE, operation.block_device};
    request->bytesize = operation.block_bytes;
    request->dptr = operation.block;
  });
}

CUresult cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr* address) {
  return Call(__func__, [&] { Out(address) = OfType(node, CU_GRAPH_NODE_TYPE_MEM_FREE).block; });
}

CUresult cuGraphNodeSetParams(CUgraphNode node, CUgraphNodeParams* any) {
  return Call(__func__, [&] {
    Operation& operation = OfType(node, Out(any).type);
    Require(operation.block == 0, CUDA_ERROR_NOT_SUPPORTED);
    if (any->type == CU_GRAPH_NODE_TYPE_GRAPH) {
      CUgraph clone = Clone(Handles<Graph>::Get(any->graph.graph));
      Handles<Graph>::Destroy(std::exchange(node->children.front(), clone));
    } else {
      operation = OperationOf(*any);
    }
  });
}

}  // extern "C"
}  // namespace gpuguard::sim

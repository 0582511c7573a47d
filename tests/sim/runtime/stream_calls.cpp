// Calls that take a stream, other than copies. Compiled once for each default stream.
#include "tests/sim/runtime/registry.h"

namespace gpuguard::sim {
namespace {

// The driver has no code of its own for a bad shape.
int LaunchResult(CUresult result, const dim3& grid, const dim3& block) {
  const unsigned long long threads = 1ULL * block.x * block.y * block.z;
  const bool bad_shape =
      threads == 0 || threads > 1024 || grid.x == 0 || grid.y == 0 || grid.z == 0;
  if (result == CUDA_ERROR_INVALID_VALUE && bad_shape) return cudaErrorInvalidConfiguration;
  return result;
}

int LaunchFunction(const Driver& cu, CUfunction function, dim3 grid, dim3 block, void** arguments,
                   size_t shared, cudaStream_t stream) {
  return LaunchResult(cu.LaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                                      shared, stream, arguments, nullptr),
                      grid, block);
}

cudaError_t GetEntryPoint(const char* name, void** function, unsigned version,
                          unsigned long long flags, cudaDriverEntryPointQueryResult* status) {
  if (flags == cudaEnableDefault && kPerThread) flags = cudaEnablePerThreadDefaultStream;
  return CallWithoutContext([&](const Driver& cu) {
    return cu.GetProcAddress(name, function, static_cast<int>(version), flags,
                             As<CUdriverProcAddressQueryResult>(status));
  });
}

}  // namespace

extern "C" {

cudaError_t cudaLaunchKernel(const void* entry, dim3 grid, dim3 block, void** arguments,
                             size_t shared, cudaStream_t stream) {
  return Call([&](const Driver& cu) -> int {
    CUfunction function = nullptr;
    SIM_TRY(FindFunction(entry, &function));
    return LaunchFunction(cu, function, grid, block, arguments, shared, stream);
  });
}

cudaError_t __CUDART_API_PTSZ(__cudaLaunchKernel)(cudaKernel_t kernel, dim3 grid, dim3 block,
                                                  void** arguments, size_t shared,
                                                  cudaStream_t stream) {
  return Call([&](const Driver& cu) {
    return LaunchFunction(cu, reinterpret_cast<CUfunction>(kernel), grid, block, arguments, shared,
                          stream);
  });
}

cudaError_t cudaLaunchCooperativeKernel(const void* entry, dim3 grid, dim3 block, void** arguments,
                                        size_t shared, cudaStream_t stream) {
  return Call([&](const Driver& cu) -> int {
    CUfunction function = nullptr;
    SIM_TRY(FindFunction(entry, &function));
    return LaunchResult(cu.LaunchCooperativeKernel(function, grid.x, grid.y, grid.z, block.x,
                                                   block.y, block.z, shared, stream, arguments),
                        grid, block);
  });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* entry,
                                void** arguments) {
  if (config == nullptr) return Finish(cudaErrorInvalidValue);
  return Call([&](const Driver& cu) -> int {
    CUfunction function = nullptr;
    SIM_TRY(FindFunction(entry, &function));
    const dim3& grid = config->gridDim;
    const dim3& block = config->blockDim;
    const CUlaunchConfig converted{grid.x,
                                   grid.y,
                                   grid.z,
                                   block.x,
                                   block.y,
                                   block.z,
                                   static_cast<unsigned>(config->dynamicSmemBytes),
                                   config->stream,
                                   As<CUlaunchAttribute>(config->attrs),
                                   config->numAttrs};
    return LaunchResult(cu.LaunchKernelEx(&converted, function, arguments, nullptr), grid, block);
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return Forward(&Driver::LaunchHostFunc, stream, function, data);
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned flags) {
  return Forward(&Driver::StreamAddCallback, stream, reinterpret_cast<CUstreamCallback>(callback),
                 data, flags);
}

cudaError_t cudaGraphInstantiateWithParams(cudaGraphExec_t* executable, cudaGraph_t graph,
                                           cudaGraphInstantiateParams* parameters) {
  return Forward(&Driver::GraphInstantiateWithParams, executable, graph,
                 As<CUDA_GRAPH_INSTANTIATE_PARAMS>(parameters));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return Forward(&Driver::GraphLaunch, executable, stream);
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  return Forward(&Driver::GraphUpload, executable, stream);
}

cudaError_t cudaMallocAsync(void** pointer, size_t size, cudaStream_t stream) {
  return Forward(&Driver::MemAllocAsync, As<CUdeviceptr>(pointer), size, stream);
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t size, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  return Forward(&Driver::MemAllocFromPoolAsync, As<CUdeviceptr>(pointer), size, pool, stream);
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return Forward(&Driver::MemFreeAsync, Address(pointer), stream);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return Forward(&Driver::StreamQuery, stream); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Forward(&Driver::StreamSynchronize, stream);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return Forward(&Driver::StreamWaitEvent, stream, event, flags);
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return Forward(&Driver::StreamGetFlags, stream, flags);
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return Forward(&Driver::StreamGetPriority, stream, priority);
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return Forward(&Driver::StreamGetId, stream, id);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Forward(&Driver::EventRecord, event, stream);
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return Forward(&Driver::EventRecordWithFlags, event, stream, flags);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return Forward(&Driver::StreamBeginCapture, stream, static_cast<CUstreamCaptureMode>(mode));
}

cudaError_t cudaStreamBeginCaptureToGraph(cudaStream_t stream, cudaGraph_t graph,
                                          const cudaGraphNode_t* after,
                                          const cudaGraphEdgeData* data, size_t count,
                                          cudaStreamCaptureMode mode) {
  return Forward(&Driver::StreamBeginCaptureToGraph, stream, graph, after,
                 As<const CUgraphEdgeData>(data), count, static_cast<CUstreamCaptureMode>(mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return Forward(&Driver::StreamEndCapture, stream, graph);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return Forward(&Driver::StreamIsCapturing, stream, As<CUstreamCaptureStatus>(status));
}

#if CUDA_VERSION >= 13000
#define cudaStreamGetCaptureInfo_v3 cudaStreamGetCaptureInfo
#define cudaStreamUpdateCaptureDependencies_v2 cudaStreamUpdateCaptureDependencies
#endif

cudaError_t cudaStreamUpdateCaptureDependencies_v2(cudaStream_t stream, cudaGraphNode_t* nodes,
                                                   const cudaGraphEdgeData* data, size_t count,
                                                   unsigned flags) {
  return Forward(&Driver::StreamUpdateCaptureDependencies, stream, nodes,
                 As<const CUgraphEdgeData>(data), count, flags);
}

cudaError_t cudaStreamGetCaptureInfo_v3(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                        unsigned long long* id, cudaGraph_t* graph,
                                        const cudaGraphNode_t** nodes,
                                        const cudaGraphEdgeData** edges, size_t* count) {
  return Forward(&Driver::StreamGetCaptureInfo, stream, As<CUstreamCaptureStatus>(status),
                 As<cuuint64_t>(id), graph, nodes, reinterpret_cast<const CUgraphEdgeData**>(edges),
                 count);
}

#if CUDA_VERSION < 13000
cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t* nodes,
                                                size_t count, unsigned flags) {
  return Forward(&Driver::StreamUpdateCaptureDependencies, stream, nodes, nullptr, count, flags);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** nodes, size_t* count) {
  return Forward(&Driver::StreamGetCaptureInfo, stream, As<CUstreamCaptureStatus>(status),
                 As<cuuint64_t>(id), graph, nodes, nullptr, count);
}
#endif

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* status) {
  return GetEntryPoint(name, function, CUDART_VERSION, flags, status);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* status) {
  return GetEntryPoint(name, function, version, flags, status);
}

}  // extern "C"
}  // namespace gpuguard::sim

// Calls that wait for, ask about or capture a stream. Compiled once for each default stream.
#include "tests/sim/driver/capture.h"
#include "tests/sim/driver/event.h"
#include "tests/sim/driver/graph.h"

namespace gpuguard::sim {
namespace {

Stream& Inspect(CUstream handle) {
  Stream& stream = UseStream(SIM_STREAM(handle));
  ForbidDuringCapture(stream);
  CheckUnsafeCall();
  return stream;
}

void DescribeCapture(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                     const CUgraphNode** nodes, size_t* count) {
  const Stream& stream = GetStream(SIM_STREAM(handle));
  Out(status) = CaptureStatus(stream);
  if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
  OutIfWanted(id, stream.capture->id);
  OutIfWanted(graph, stream.capture->graph);
  OutIfWanted(nodes, stream.frontier.data());
  OutIfWanted(count, stream.frontier.size());
}

// `added` is a copy, since callers pass back the list that DescribeCapture lent them.
void MoveFrontier(CUstream handle, const std::vector<CUgraphNode>& added, unsigned flags) {
  Stream& stream = UseStream(SIM_STREAM(handle));
  Require(stream.capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES) stream.frontier.clear();
  JoinCapture(stream, stream.capture, added);
}

}  // namespace

extern "C" {

CUresult cuStreamQuery(CUstream handle) {
  return Call(__func__, [&] {
    const Stream& stream = Inspect(handle);
    return Poll(stream.context,
                stream.legacy() ? Predecessors(stream) : std::vector{stream.queue.Tail()});
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return Call(__func__, [&] {
    const Stream& stream = Inspect(handle);
    Wait(stream.context, stream.legacy() ? Predecessors(stream) : std::vector{stream.queue.Tail()});
  });
}

CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  return Call(__func__, [&] { Out(flags) = GetStream(SIM_STREAM(stream)).flags; });
}

CUresult cuStreamGetPriority(CUstream stream, int* priority) {
  return Call(__func__, [&] { Out(priority) = GetStream(SIM_STREAM(stream)).priority; });
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return Call(__func__, [&] { Out(id) = GetStream(SIM_STREAM(stream)).id; });
}

CUresult cuStreamGetDevice(CUstream stream, CUdevice* device) {
  return Call(__func__, [&] { Out(device) = GetStream(SIM_STREAM(stream)).context.device; });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return Call(__func__, [&] { Out(context) = &GetStream(SIM_STREAM(stream)).context; });
}

CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext* context, CUgreenCtx* green) {
  return Call(__func__, [&] {
    const Stream& own = GetStream(SIM_STREAM(stream));
    if (own.context.parent != nullptr) Fail("the green context of a stream is not implemented");
    OutIfWanted(context, &own.context);
    OutIfWanted(green, nullptr);
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return Call(__func__, [&] { RecordEvent(event, UseStream(SIM_STREAM(stream)), 0); });
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
  return Call(__func__, [&] { RecordEvent(event, UseStream(SIM_STREAM(stream)), flags); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return Call(__func__, [&] { WaitForEvent(UseStream(SIM_STREAM(stream)), event, flags); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return Call(__func__, [&] { BeginCapture(GetStream(SIM_STREAM(stream)), mode, nullptr); });
}

CUresult cuStreamBeginCaptureToGraph(CUstream handle, CUgraph graph, const CUgraphNode* after,
                                     const CUgraphEdgeData*, size_t count,
                                     CUstreamCaptureMode mode) {
  return Call(__func__, [&] {
    Stream& stream = GetStream(SIM_STREAM(handle));
    BeginCapture(stream, mode, &Handles<Graph>::Get(graph));
    stream.frontier.assign(after, after + count);
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return Call(__func__, [&] {
    OutIfWanted(graph, nullptr);
    OutIfWanted(graph, EndCapture(GetStream(SIM_STREAM(stream))));
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return Call(__func__, [&] { Out(status) = CaptureStatus(GetStream(SIM_STREAM(stream))); });
}

CUresult cuStreamUpdateCaptureDependencies(CUstream handle, CUgraphNode* nodes,
                                           const CUgraphEdgeData* data, size_t count,
                                           unsigned flags) {
  return Call(__func__, [&] {
    if (data != nullptr) Fail("edge data for a stream's dependencies is not implemented");
    MoveFrontier(handle, {nodes, nodes + count}, flags);
  });
}

CUresult __CUDA_API_PTSZ(cuStreamGetCaptureInfo_v2)(CUstream stream, CUstreamCaptureStatus* status,
                                                    cuuint64_t* id, CUgraph* graph,
                                                    const CUgraphNode** nodes, size_t* count) {
  return Call(__func__, [&] { DescribeCapture(stream, status, id, graph, nodes, count); });
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                CUgraph* graph, const CUgraphNode** nodes,
                                const CUgraphEdgeData** edges, size_t* count) {
  return Call(__func__, [&] {
    DescribeCapture(stream, status, id, graph, nodes, count);
    if (edges == nullptr) return;
    Require(nodes != nullptr);
    Stream& target = GetStream(SIM_STREAM(stream));
    target.frontier_data.resize(target.frontier.size());
    *edges = target.frontier_data.data();
  });
}

#undef cuStreamGetCaptureInfo
CUresult __CUDA_API_PTSZ(cuStreamGetCaptureInfo)(CUstream stream, CUstreamCaptureStatus* status,
                                                 cuuint64_t* id) {
  return Call(__func__, [&] { DescribeCapture(stream, status, id, nullptr, nullptr, nullptr); });
}

#undef cuStreamUpdateCaptureDependencies
CUresult __CUDA_API_PTSZ(cuStreamUpdateCaptureDependencies)(CUstream stream, CUgraphNode* nodes,
                                                            size_t count, unsigned flags) {
  return Call(__func__, [&] { MoveFrontier(stream, {nodes, nodes + count}, flags); });
}

}  // extern "C"
}  // namespace gpuguard::sim

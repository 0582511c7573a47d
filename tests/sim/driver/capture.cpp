#include "tests/sim/driver/capture.h"

#include <algorithm>
#include <utility>

#include "tests/sim/driver/graph.h"
#include "tests/sim/model/breaks.h"

namespace gpuguard::sim {
namespace {

thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

std::vector<std::shared_ptr<Capture>>& OpenCaptures() {
  static auto& captures = *new std::vector<std::shared_ptr<Capture>>;
  return captures;
}

template <class Predicate>
void SpoilEach(CUresult code, Predicate conflicts) {
  bool any = false;
  for (const auto& capture : OpenCaptures()) {
    if (conflicts(*capture)) any = capture->spoiled = true;
  }
  Require(!any, code);
}

bool HoldsBlockingStreamOf(const Capture& capture, const Context& context) {
  return std::ranges::any_of(capture.streams, [&](CUstream stream) {
    return &stream->context == &context && stream->blocking();
  });
}

bool AllJoined(const Capture& capture) {
  std::set<CUgraphNode> joined;
  std::vector<CUgraphNode> pending = capture.streams.front()->frontier;
  while (!pending.empty()) {
    CUgraphNode node = pending.back();
    pending.pop_back();
    if (!joined.insert(node).second) continue;
    for (const Edge& edge : node->dependencies) pending.push_back(edge.from);
  }
  return std::ranges::all_of(capture.streams, [&](CUstream stream) {
    return std::ranges::all_of(stream->frontier, [&](auto node) { return joined.contains(node); });
  });
}

void Close(const std::shared_ptr<Capture>& capture, bool keep_graph) {
  for (CUstream stream : std::exchange(capture->streams, {})) {
    stream->capture = nullptr;
    stream->frontier.clear();
  }
  std::erase(OpenCaptures(), capture);
  if (!keep_graph && capture->owns_graph) Handles<Graph>::Destroy(capture->graph);
}

}  // namespace

void BeginCapture(Stream& stream, CUstreamCaptureMode mode, CUgraph graph) {
  Require(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  Require(!stream.legacy(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  Require(!stream.capture, CUDA_ERROR_ILLEGAL_STATE);
  stream.capture = OpenCaptures().emplace_back(std::make_shared<Capture>());
  stream.capture->mode = mode;
  stream.capture->owns_graph = graph == nullptr;
  stream.capture->graph = graph != nullptr ? graph : Handles<Graph>::Create();
  stream.capture->streams = {&stream};
}

CUgraph EndCapture(Stream& stream) {
  const std::shared_ptr<Capture> capture = stream.capture;
  Require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  if (capture->streams.front() != &stream) Spoil(*capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  Require(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture->thread == ThisThread(),
          CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  const bool joined = AllJoined(*capture);
  Close(capture, joined && !capture->spoiled);
  Require(!capture->spoiled, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  Require(joined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  return capture->graph;
}

void AbandonCapture(Stream& stream) {
  const std::shared_ptr<Capture> capture = stream.capture;
  if (!capture) return;
  if (capture->streams.front() == &stream) {
    Close(capture, false);
  } else {
    std::erase(capture->streams, &stream);
  }
}

CUstreamCaptureStatus CaptureStatus(const Stream& stream) {
  for (const auto& capture : OpenCaptures()) {
    Require(!stream.legacy() || !HoldsBlockingStreamOf(*capture, stream.context),
            CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  if (!stream.capture) return CU_STREAM_CAPTURE_STATUS_NONE;
  return stream.capture->spoiled ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                 : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

void CaptureOperation(Stream& stream, Operation operation) {
  Graph& graph = Handles<Graph>::Get(stream.capture->graph);
  std::vector<CUgraphEdgeData> data(stream.frontier.size());
  for (size_t i = 0; i < data.size(); ++i) {
    if (!operation.programmatic || !stream.frontier[i]->operation.kernel) continue;
    data[i].from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    data[i].type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  }
  stream.frontier = {AddNode(graph, stream.frontier, std::move(operation), data.data())};
}

bool IsBeingCaptured(CUgraph graph) {
  return std::ranges::count(OpenCaptures(), graph, &Capture::graph) != 0;
}

void JoinCapture(Stream& stream, const std::shared_ptr<Capture>& capture,
                 const std::vector<CUgraphNode>& nodes) {
  if (stream.legacy()) Spoil(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (!stream.capture) {
    stream.capture = capture;
    capture->streams.push_back(&stream);
  } else if (stream.capture != capture) {
    capture->spoiled = true;
    Spoil(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
  }
  for (CUgraphNode node : nodes) {
    if (std::ranges::count(stream.frontier, node) == 0) stream.frontier.push_back(node);
  }
}

void Spoil(Capture& capture, CUresult code) {
  capture.spoiled = true;
  Refuse(code);
}

void CheckStreamUse(const Stream& stream) {
  Require(!stream.capture || !stream.capture->spoiled, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  if (!stream.legacy()) return;
  SpoilEach(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
            [&](const Capture& capture) { return HoldsBlockingStreamOf(capture, stream.context); });
}

void ForbidDuringCapture(const Stream& stream) {
  if (stream.capture) Spoil(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void ForbidDuringCapture(const Context& context) {
  SpoilEach(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [&](const Capture& capture) {
    return std::ranges::any_of(capture.streams, [&](CUstream stream) {
      return &stream->context == &context || stream->context.parent == &context;
    });
  });
}

void CheckUnsafeCall() {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED && !Broken(Break::kStrictCapture)) return;
  SpoilEach(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [](const Capture& capture) {
    if (capture.thread == ThisThread()) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  });
}

extern "C" CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return Query(__func__, [&] {
    Require(Out(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED);
    std::swap(*mode, thread_mode);
  });
}

}  // namespace gpuguard::sim

#include "tests/sim/driver/stream.h"

#include <algorithm>

#include "tests/sim/driver/capture.h"
#include "tests/sim/driver/shape.h"
#include "tests/sim/model/breaks.h"

namespace gpuguard::sim {
namespace {

CUstream Create(unsigned flags, int priority) {
  Require((flags & ~CU_STREAM_NON_BLOCKING) == 0);
  Context& context = CurrentContext();
  CUstream stream = Handles<Stream>::Create(context);
  stream->flags = flags;
  stream->priority = std::clamp(priority, kGreatestPriority, 0);
  context.streams.insert(stream);
  return stream;
}

bool IsImplicit(CUstream handle) {
  return handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

}  // namespace

Stream& GetStream(CUstream handle) {
  if (IsImplicit(handle)) {
    Context& context = CurrentContext();
    CUstream& implicit =
        handle == CU_STREAM_LEGACY ? context.legacy_stream : context.thread_streams[ThisThread()];
    if (implicit == nullptr) implicit = Create(0, 0);
    return *implicit;
  }
  Stream& stream = Handles<Stream>::Get(handle);
  Require(stream.context.reported == CUDA_SUCCESS, stream.context.reported);
  return stream;
}

Stream& UseStream(CUstream handle) {
  Stream& stream = GetStream(handle);
  CheckStreamUse(stream);
  return stream;
}

std::vector<Point> Predecessors(const Stream& stream) {
  const Context& context = stream.context;
  std::vector<Point> points = {stream.queue.Tail()};
  if (Broken(Break::kUnorderedStreams)) return points;
  if (stream.legacy()) {
    for (CUstream other : context.streams) {
      if (other != &stream && other->blocking()) points.push_back(other->queue.Tail());
    }
    for (const auto& [blocking, point] : context.orphans) {
      if (blocking) points.push_back(point);
    }
  } else if (stream.blocking() && context.legacy_stream != nullptr) {
    points.push_back(context.legacy_stream->queue.Tail());
  }
  return points;
}

Point Enqueue(Stream& stream, Task task) {
  for (Point& point : Predecessors(stream)) task.after.push_back(std::move(point));
  return stream.queue.Push(std::move(task));
}

void Submit(Stream& stream, Operation operation) {
  if (stream.capture) {
    CaptureOperation(stream, std::move(operation));
  } else {
    Enqueue(stream, {.after = {}, .work = std::move(operation.work)});
  }
}

extern "C" {

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return Call(__func__, [&] { Out(stream) = Create(flags, 0); });
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  return Call(__func__, [&] { Out(stream) = Create(flags, priority); });
}

CUresult cuStreamDestroy(CUstream handle) {
  return Call(__func__, [&] {
    Require(!IsImplicit(handle), CUDA_ERROR_INVALID_HANDLE);
    Stream& stream = GetStream(handle);
    AbandonCapture(stream);
    Context& context = stream.context;
    std::erase_if(context.orphans, [](const auto& orphan) { return Reached(orphan.second); });
    context.orphans.emplace(stream.blocking(), stream.queue.Tail());
    context.streams.erase(handle);
    Handles<Stream>::Destroy(handle);
  });
}

}  // extern "C"
}  // namespace gpuguard::sim

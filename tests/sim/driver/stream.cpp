#include "tests/sim/driver/stream.h"

#include <algorithm>
#include <utility>

#include "tests/sim/driver/capture.h"
#include "tests/sim/driver/shape.h"
#include "tests/sim/model/breaks.h"

namespace gpuguard::sim {
namespace {

bool IsImplicit(CUstream handle) {
  return handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

// A programmatic launch runs beside its stream's queue, from the moment when the kernel before it
// may start. What follows waits for both.
void EnqueueKernel(Stream& stream, Operation operation) {
  std::vector<Point> start = Predecessors(stream);
  if (operation.programmatic && stream.kernel_start) {
    start.erase(start.begin());
    std::ranges::copy(*stream.kernel_start, std::back_inserter(start));
    std::ranges::copy(stream.context.barriers, std::back_inserter(start));
    const Point end =
        Queue(stream.context.engine).Push({.after = start, .work = std::move(operation.work)});
    Enqueue(stream, {.after = {end}, .work = {}});
  } else {
    std::ranges::copy(stream.context.barriers, std::back_inserter(start));
    Enqueue(stream, {.after = {}, .work = std::move(operation.work)});
  }
  std::erase_if(start, Reached);
  stream.kernel_start = std::move(start);
}

}  // namespace

CUstream CreateStream(Context& context, unsigned flags, int priority) {
  Require((flags & ~CU_STREAM_NON_BLOCKING) == 0);
  CUstream stream = Handles<Stream>::Create(context);
  stream->flags = flags;
  stream->priority = std::clamp(priority, kGreatestPriority, 0);
  context.streams.insert(stream);
  return stream;
}

Stream& GetStream(CUstream handle) {
  if (IsImplicit(handle)) {
    Context& context = CurrentContext();
    CUstream& implicit =
        handle == CU_STREAM_LEGACY ? context.legacy_stream : context.thread_streams[ThisThread()];
    if (implicit == nullptr) implicit = CreateStream(context, 0, 0);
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
  std::ranges::copy(stream.context.barriers, std::back_inserter(task.after));
  stream.kernel_start.reset();
  return stream.queue.Push(std::move(task));
}

void Submit(Stream& stream, Operation operation) {
  if (stream.capture) {
    CaptureOperation(stream, std::move(operation));
  } else if (operation.kernel) {
    EnqueueKernel(stream, std::move(operation));
  } else {
    auto kernel_start = std::move(stream.kernel_start);
    Enqueue(stream, {.after = {}, .work = std::move(operation.work)});
    if (operation.only_writes) stream.kernel_start = std::move(kernel_start);
  }
}

extern "C" {

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return Call(__func__, [&] { Out(stream) = CreateStream(CurrentContext(), flags, 0); });
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  return Call(__func__, [&] { Out(stream) = CreateStream(CurrentContext(), flags, priority); });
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

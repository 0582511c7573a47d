#include "tests/sim/driver/event.h"

#include <chrono>

#include "tests/sim/driver/capture.h"

struct CUevent_st {
  static constexpr char kNoun[] = "event";
  using Clock = std::chrono::steady_clock;

  CUctx_st* context = nullptr;
  bool timed = true;
  gpuguard::sim::Point point;
  std::shared_ptr<Clock::time_point> time;  // Holds a value once `point` is reached.
  std::shared_ptr<gpuguard::sim::Capture> capture;
  std::vector<CUgraphNode> nodes;
};

namespace gpuguard::sim {
namespace {

using Event = CUevent_st;

bool InOpenCapture(const Event& event) { return event.capture && !event.capture->streams.empty(); }

Event& Inspect(CUevent handle) {
  Event& event = Handles<Event>::Get(handle);
  if (InOpenCapture(event)) Spoil(*event.capture, CUDA_ERROR_CAPTURED_EVENT);
  CheckUnsafeCall();
  return event;
}

CUresult Elapsed(float* milliseconds, CUevent first, CUevent second) {
  const Event& start = Inspect(first);
  const Event& end = Inspect(second);
  Require(start.time && end.time, CUDA_ERROR_INVALID_HANDLE);
  const CUresult status = Poll(*end.context, {start.point, end.point});
  if (status == CUDA_SUCCESS) {
    Out(milliseconds) = std::chrono::duration<float, std::milli>(*end.time - *start.time).count();
  }
  return status;
}

}  // namespace

void RecordEvent(CUevent handle, Stream& stream, unsigned flags) {
  Event& event = Handles<Event>::Get(handle);
  Require(event.context == &stream.context, CUDA_ERROR_INVALID_HANDLE);
  if (flags != 0 && stream.capture) Fail("event nodes are not implemented");
  Require(flags == 0);
  event.capture = stream.capture;
  event.nodes = stream.frontier;
  event.point = {};
  event.time = nullptr;
  if (stream.capture) return;
  Task task;
  if (event.timed) {
    event.time = std::make_shared<Event::Clock::time_point>();
    task.work = [time = event.time](const Engine&) {
      *time = Event::Clock::now();
      return 0;
    };
  }
  event.point = Enqueue(stream, std::move(task));
}

void WaitForEvent(Stream& stream, CUevent handle, unsigned flags) {
  const Event& event = Handles<Event>::Get(handle);
  if (flags != 0 && stream.capture) Fail("event nodes are not implemented");
  Require(flags == 0);
  if (InOpenCapture(event)) {
    JoinCapture(stream, event.capture, event.nodes);
  } else if (!stream.capture) {
    Enqueue(stream, {.after = {event.point}, .work = {}});
  } else if (event.point.queue) {
    Spoil(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  }
}

extern "C" {

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return Call(__func__, [&] {
    Context& context = CurrentContext();
    Out(event) = Handles<Event>::Create();
    (*event)->context = &context;
    (*event)->timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
  });
}

CUresult cuEventDestroy(CUevent event) {
  return Call(__func__, [&] { Handles<Event>::Destroy(event); });
}

CUresult cuEventQuery(CUevent handle) {
  return Call(__func__, [&] {
    const Event& event = Inspect(handle);
    return Poll(*event.context, {event.point});
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return Call(__func__, [&] {
    const Event& event = Inspect(handle);
    Wait(*event.context, {event.point});
  });
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  return Call(__func__, [&] { return Elapsed(milliseconds, start, end); });
}

#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return Call(__func__, [&] { return Elapsed(milliseconds, start, end); });
}

}  // extern "C"
}  // namespace gpuguard::sim

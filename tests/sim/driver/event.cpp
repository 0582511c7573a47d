#include "tests/sim/driver/event.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <string>
#include <thread>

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

  // An interprocess event counts its records in a memory file.
  struct Counts {
    std::atomic<uint64_t> recorded;
    std::atomic<uint64_t> completed;
  };
  Counts* counts = nullptr;
  int file = -1;
  uint64_t seen = 0;  // The record that `point` stands for.
};

namespace gpuguard::sim {
namespace {

using Event = CUevent_st;

bool InOpenCapture(const Event& event) { return event.capture && !event.capture->streams.empty(); }

struct Ticket {
  pid_t process;
  int file;
};

Event::Counts* MapCounts(int file) {
  void* page = mmap(nullptr, sizeof(Event::Counts), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  Require(page != MAP_FAILED, CUDA_ERROR_MAP_FAILED);
  return static_cast<Event::Counts*>(page);
}

// The newest record counts, whichever process made it.
Event& Refresh(CUevent handle) {
  Event& event = Handles<Event>::Get(handle);
  if (event.counts == nullptr || event.counts->recorded == event.seen) return event;
  event.seen = event.counts->recorded;
  const auto await = [counts = event.counts, record = event.seen](const Engine& engine) {
    while (counts->completed < record && !engine.halted) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    return 0;
  };
  event.point = Queue(event.context->engine).Push({.after = {}, .work = await});
  return event;
}

// Forgets the last record, and gives the task that completes the new one.
Task Rearm(Event& event, Context& context) {
  Require(&event.context->whole() == &context.whole(), CUDA_ERROR_INVALID_HANDLE);
  event.capture = nullptr;
  event.point = {};
  event.time = nullptr;
  Task task;
  if (event.timed) {
    event.time = std::make_shared<Event::Clock::time_point>();
    task.work = [time = event.time](const Engine&) {
      *time = Event::Clock::now();
      return 0;
    };
  } else if (event.counts != nullptr) {
    event.seen = ++event.counts->recorded;
    task.work = [counts = event.counts, record = event.seen](const Engine&) {
      for (uint64_t old = counts->completed;
           old < record && !counts->completed.compare_exchange_weak(old, record);) {
      }
      return 0;
    };
  }
  return task;
}

void RecordBehind(Event& event, Context& context, std::vector<Point> points) {
  Task task = Rearm(event, context);
  task.after = std::move(points);
  event.point = Queue(context.engine).Push(std::move(task));
}

Event& Inspect(CUevent handle) {
  Event& event = Refresh(handle);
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
  if (flags == CU_EVENT_RECORD_EXTERNAL && stream.capture) {
    return CaptureOperation(stream, RecordOperation(handle));
  }
  Require(flags == 0);
  Task task = Rearm(event, stream.context);
  event.capture = stream.capture;
  event.nodes = stream.frontier;
  if (stream.capture) {
    event.time = nullptr;
  } else {
    event.point = Enqueue(stream, std::move(task));
  }
}

void RecordEvent(CUevent handle, Context& context) {
  ForbidDuringCapture(context);
  RecordBehind(Handles<Event>::Get(handle), context, AllWork(context));
}

void RecordKernelStart(CUevent handle, Stream& stream) {
  Event& event = Handles<Event>::Get(handle);
  if (stream.capture) return RecordEvent(handle, stream, 0);
  RecordBehind(event, stream.context, stream.kernel_start.value_or(std::vector<Point>()));
}

void CheckAttributeEvent(CUevent handle) {
  const Event& event = Handles<Event>::Get(handle);
  Require(!event.timed && event.counts == nullptr);
}

void RecordEventAt(CUevent handle, const Point& point) {
  if (Handles<Event>::Exists(handle)) RecordBehind(*handle, *handle->context, {point});
}

Operation RecordOperation(CUevent handle) {
  return {.type = CU_GRAPH_NODE_TYPE_EVENT_RECORD, .event = &Handles<Event>::Get(handle)};
}

Point PointOf(CUevent handle) {
  const Event& event = Refresh(handle);
  if (InOpenCapture(event)) Spoil(*event.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return event.point;
}

void WaitForEvent(Stream& stream, CUevent handle, unsigned flags) {
  const Event& event = Refresh(handle);
  if (flags != 0 && stream.capture) Fail("event wait nodes are not implemented");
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
    const bool timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
    const bool shared = (flags & CU_EVENT_INTERPROCESS) != 0;
    Require(!timed || !shared);
    Event& made = *(Out(event) = Handles<Event>::Create());
    made.context = &context;
    made.timed = timed;
    if (!shared) return;
    made.file = memfd_create("simgpu", MFD_CLOEXEC);
    if (ftruncate(made.file, sizeof(Event::Counts)) != 0) Fail("the host cannot share an event");
    made.counts = MapCounts(made.file);
  });
}

CUresult cuIpcGetEventHandle(CUipcEventHandle* handle, CUevent event) {
  return Call(__func__, [&] {
    const Ticket ticket{getpid(), Handles<Event>::Get(event).file};
    Require(ticket.file >= 0, CUDA_ERROR_INVALID_HANDLE);
    Out(handle) = {};
    std::memcpy(handle->reserved, &ticket, sizeof ticket);
  });
}

CUresult cuIpcOpenEventHandle(CUevent* event, CUipcEventHandle handle) {
  return Call(__func__, [&] {
    Context& context = CurrentContext();
    Ticket ticket{};
    std::memcpy(&ticket, handle.reserved, sizeof ticket);
    Require(ticket.process != getpid(), CUDA_ERROR_INVALID_CONTEXT);
    const std::string path =
        "/proc/" + std::to_string(ticket.process) + "/fd/" + std::to_string(ticket.file);
    const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
    Require(file >= 0, CUDA_ERROR_INVALID_HANDLE);
    Event::Counts* counts = MapCounts(file);
    close(file);
    Event& made = *(Out(event) = Handles<Event>::Create());
    made.context = &context;
    made.timed = false;
    made.counts = counts;
  });
}

CUresult cuEventDestroy(CUevent event) {
  return Call(__func__, [&] {
    if (const int file = Handles<Event>::Get(event).file; file >= 0) close(file);
    Handles<Event>::Destroy(event);
  });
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

#include "preload/policy/graphs/graphs.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "preload/record/blind_spots.h"
#include "preload/record/recorder.h"

namespace gpuguard::preload {

// The graph that the call in progress gives to the vendor.
struct GraphInHand {
  std::optional<FlatGraph> flat;
  GraphMarks marks;
  uint32_t first_flag = 0;
  PinnedAddress markers;
  std::string_view obstacle;  // Why it is not marked.
};

namespace {

using enum GraphEdit;

bool ReadsGraph(const Call& call) {
  return call.source != 0 &&
         (call.edit == kInstantiate || call.edit == kUpdate || call.edit == kSetExecNode);
}

}  // namespace

GraphPolicy::GraphPolicy(Session& session, PinMarkers pin_markers)
    : session_(session),
      pin_markers_(std::move(pin_markers)),
      origins_(session.kernels, session.writer.heap()),
      flags_(log::MarkerOffset(session.writer.streams().size()),
             session.writer.header().sections[log::kMarkers].capacity) {
  session.live_graph = [this](const log::Event& launch) {
    const std::lock_guard lock(session_.mutex);
    const auto known = in_log_.find(launch.address);
    const StoredGraph* stored = known != in_log_.end() ? known->second.stored.get() : nullptr;
    const bool same = stored != nullptr && stored->current && stored->after < launch.sequence;
    return same ? Find(launch.address)->With(on_device_) : std::nullopt;
  };
}

ExecutableGraph* GraphPolicy::Find(Address exec) {
  const auto known = execs_.find(exec);
  return known != execs_.end() ? &known->second : nullptr;
}

void GraphPolicy::Discard(Address exec) {
  if (const ExecutableGraph* known = Find(exec)) {
    flags_.Release(known->first_flag(), known->launches());
    NoteChange(exec);
    in_log_.erase(exec);
    std::erase(on_device_, known);
    execs_.erase(exec);
  }
}

// Any graph's kernels may launch one that is on the device, so a change to that changes all.
void GraphPolicy::NoteChange(Address handle) {
  const auto outdate = [this](Address changed) {
    const auto& stored = in_log_[changed].stored;
    if (stored != nullptr) stored->current = false;
  };
  outdate(handle);
  if (std::ranges::count(on_device_, Find(handle)) == 0) return;
  for (const auto& [other, exec] : execs_) outdate(other);
}

// Once the pins outnumber the nodes, one pin of all the nodes takes their place.
void GraphPolicy::Pin(Address handle, std::span<const log::Node> added) {
  std::list<log::HeapPin>& pins = in_log_[handle].pins;
  const std::span<const log::Node> all = Find(handle)->nodes();
  const bool too_many = pins.size() > all.size();
  pins.emplace_front(session_.writer.heap(), ReferencesOf(too_many ? all : added));
  if (too_many) pins.erase(std::next(pins.begin()), pins.end());
}

// Null if its nodes are not known.
std::shared_ptr<StoredGraph> GraphPolicy::Store(Address handle, ThreadState& thread) {
  const std::lock_guard lock(session_.mutex);
  const ExecutableGraph* exec = Find(handle);
  if (exec == nullptr) return nullptr;
  InLog& in_log = in_log_[handle];
  if (in_log.stored != nullptr && in_log.stored->current) return in_log.stored;
  const std::optional<log::Graph> graph = exec->With(on_device_);
  if (!graph) return nullptr;
  in_log.stored = std::make_shared<StoredGraph>(*graph, handle, session_.writer, *thread.buffer);
  in_log.pins.clear();
  if (in_log.stored->link.outline == log::kDropped) {
    session_.writer.heap().AddNotice(
        "a graph is too large for the log, so after a kill the report may not name its kernels; "
        "raise GPUGUARD_LOG_SIZE");
  }
  return in_log.stored;
}

void GraphPolicy::BeforeLaunch(Address handle, ThreadState& thread) {
  const auto* known = thread.graphs.Find(handle);
  std::shared_ptr<StoredGraph> stored = known != nullptr ? known->lock() : nullptr;
  if (stored == nullptr || !stored->current) {
    stored = Store(handle, thread);
    if (stored == nullptr) return;
    thread.graphs.Add(handle, stored);
  }
  thread.event.details = stored->Link(handle, session_.writer, *thread.buffer);
}

// A graph that updates a marked one must get the very same nodes.
void GraphPolicy::InsertMarks(const Call& call, ThreadState& thread) {
  const GraphApi* api = call.gpu->Graphs(call);
  if (api == nullptr) return;
  thread.graph = std::make_shared<GraphInHand>();
  GraphInHand& graph = *thread.graph;
  graph.flat = Flatten(*api, call.source);
  if (graph.flat && graph.flat->nodes.empty()) return;
  graph.obstacle = api->Obstacles();
  if (!graph.flat || !graph.flat->editable) return;
  graph.obstacle = "markers cannot be written here";
  if (call.edit == kInstantiate) {
    graph.markers = {pin_markers_(call, thread), api->CurrentContext()};
    if (graph.markers.address == 0) return;
    if (api->SetsFromHost()) {
      graph.markers.address = reinterpret_cast<Address>(session_.marker_file->markers().data());
    }
  }

  const size_t count = graph.flat->nodes.size();
  std::unique_lock lock(session_.mutex);
  uint32_t first = 0;
  if (call.edit == kInstantiate) {
    graph.obstacle = "the log has no room for its markers; raise GPUGUARD_LOG_SIZE";
    first = flags_.Take(count, session_.order);
  } else if (const ExecutableGraph* exec = Find(call.graph); exec && exec->first_flag() != 0) {
    const auto range = exec->RangeOf(call.node);
    if (range && range->second == count) first = exec->first_flag() + range->first;
    graph.markers = exec->markers();
  }
  if (first == 0) return;
  lock.unlock();
  graph.obstacle = "the vendor refused the added nodes";
  const PinnedAddress flags{graph.markers.address + first, graph.markers.context};
  if (graph.marks.Insert(*api, *graph.flat, flags, call.node == 0)) {
    graph.first_flag = first;
    graph.obstacle = {};
  } else if (call.edit == kInstantiate) {
    lock.lock();
    flags_.Release(first, {});
  }
}

// HIP 6.3 destroys a running graph later, on the thread that runs host nodes, and deadlocks there
// if ours are still to come.
bool GraphPolicy::MustKeep(const Call& call) {
  if (call.api->vendor != Vendor::kHip) return false;
  const std::lock_guard lock(session_.mutex);
  const ExecutableGraph* exec = Find(call.graph);
  return exec != nullptr && exec->first_flag() != 0 &&
         std::ranges::any_of(exec->launches(), [this](const auto& launch) {
           const StreamState* stream = session_.order.Find(launch.first);
           return stream != nullptr && stream->proved() < launch.second;
         });
}

void GraphPolicy::BeforeCall(const Call& call, ThreadState& thread) {
  if (call.api->op == Op::kGraphLaunch) {
    BeforeLaunch(call.address, thread);
  } else if (call.edit == kDestroy) {
    // Before the call, after which another thread may be given the same handles.
    origins_.Forget(call.graph);
  } else if (call.edit == kDestroyExec) {
    const std::lock_guard lock(session_.mutex);
    const std::lock_guard ledger_lock(session_.ledger_mutex);
    Discard(call.graph);
  } else if (session_.settings.graph_markers && ReadsGraph(call) && thread.graph == nullptr) {
    InsertMarks(call, thread);
  }
}

void GraphPolicy::Apply(const GraphApi& api, const Call& call, ThreadState& thread,
                        GraphInHand& graph) {
  if (ReadsGraph(call)) {
    if (!graph.flat) graph.flat = Flatten(api, call.source);
    if (graph.flat) origins_.Fill(api, *graph.flat, thread.event);
  }
  if (call.edit == kClone) {
    origins_.Copy(api, call.source, *call.out, *call.out);
  } else if (call.edit == kSetNode) {
    const Address node = call.out != nullptr ? *call.out : call.node;
    if (call.has_kernel) origins_.Set(call.graph, node, thread);
    if (call.source != 0) origins_.Copy(api, call.source, api.ChildOf(node), call.graph);
  } else if (call.edit == kInstantiate) {
    if (!graph.obstacle.empty()) {
      session_.Notice(Cat("a graph is marked only as a whole, since ", graph.obstacle));
    }
    if (call.for_device) NoteUnseenWork(log::kDeviceGraph);
    const std::lock_guard lock(session_.mutex);
    const std::lock_guard ledger_lock(session_.ledger_mutex);
    Discard(*call.out);
    if (!graph.flat) return;
    const bool can_be_marked = graph.flat->editable && graph.obstacle.empty();
    execs_.try_emplace(*call.out, std::move(*graph.flat), graph.first_flag, graph.markers,
                       can_be_marked, session_.history);
    Pin(*call.out, Find(*call.out)->nodes());
    if (call.for_device) on_device_.push_back(Find(*call.out));
    NoteChange(*call.out);
  } else if (call.edit == kUpdate || call.edit == kSetExecNode) {
    const std::lock_guard lock(session_.mutex);
    const std::lock_guard ledger_lock(session_.ledger_mutex);
    ExecutableGraph* exec = Find(call.graph);
    if (exec == nullptr) return;
    if (call.has_kernel) {
      const log::Node kernel = NodeFrom(thread);
      exec->SetKernel(call.node, kernel);
      Pin(call.graph, {&kernel, 1});
    }
    if (ReadsGraph(call)) {
      exec->Replace(call.node, std::move(graph.flat));
      Pin(call.graph, exec->nodes());
    }
    NoteChange(call.graph);
  }
}

// HIP runs a call at once if its release cannot capture that kind, and does not say so.
void GraphPolicy::AfterCapturedWork(const GraphApi& api, const Call& call, ThreadState& thread) {
  const log::Event& event = thread.event;
  const bool succeeded = event.status == kSuccess;
  const Address stream = call.stream != 0 ? call.stream : kPerThreadStream;
  const auto newest = succeeded ? api.LastCaptured(stream) : std::nullopt;
  const bool made_node =
      newest && newest->may_be_work && origins_.Set(newest->graph, newest->node, thread);
  if ((event.flags & log::kMayHaveRun) == 0) return;
  RecordWhetherItRan(session_, thread, succeeded && !made_node);
}

bool GraphPolicy::AfterCall(const Call& call, ThreadState& thread) {
  const log::Event& event = thread.event;
  const bool succeeded = event.status == kSuccess;
  const bool captured = IsWork(event.op) && (event.flags & log::kCaptured) != 0;
  if (event.op == Op::kCaptureEnd) origins_.EndCapture(thread.capture, succeeded);
  if (event.op == Op::kGraphLaunch && !captured && session_.settings.graph_markers) {
    const std::lock_guard lock(session_.mutex);
    if (ExecutableGraph* exec = Find(call.address)) exec->NoteLaunch(event);
  }
  if (!captured && call.edit == kNone) return false;
  const std::shared_ptr<GraphInHand> held = std::exchange(thread.graph, nullptr);
  const GraphApi* api = call.gpu->Graphs(call);
  if (api == nullptr) return false;
  if (captured) {
    AfterCapturedWork(*api, call, thread);
    return false;
  }

  GraphInHand unmarked;
  GraphInHand& graph = held != nullptr ? *held : unmarked;
  graph.marks.Remove(*api, call);
  if (succeeded) Apply(*api, call, thread, graph);
  if (succeeded || call.edit != kInstantiate || graph.first_flag == 0) return false;
  {
    const std::lock_guard lock(session_.mutex);
    flags_.Release(std::exchange(graph.first_flag, 0), {});
  }
  if (session_.faulted) return false;
  graph.obstacle = "the vendor refused the added nodes";
  thread.graph = held;
  call.gpu->ClearLastError(call);
  return true;
}

}  // namespace gpuguard::preload

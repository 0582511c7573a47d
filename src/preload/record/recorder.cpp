#include "preload/record/recorder.h"

#include <charconv>
#include <new>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "preload/record/arguments.h"
#include "preload/record/blind_spots.h"
#include "preload/record/copy_waits.h"
#include "preload/record/gpu.h"
#include "preload/record/usage_api.h"

namespace gpuguard::preload {
namespace {

using enum Op;

bool UsesStream(const Call& call) { return call.has_stream || IsWork(call.api->op); }

// Asking would overwrite the very error that these calls read, or have just left.
bool MayAskContext(const Call& call) {
  return call.api->op != kLastError && IsRecorded(call.api->op);
}

// Asks the vendor for what a successful allocation's arguments do not say. Its size goes into
// `event`; its device is returned, or -1.
int Measure(const Call& call, log::Event& event) {
  // A pool need not be on its stream's device.
  const bool unsaid = event.memory == log::Memory::kIpc ||
                      (event.memory == log::Memory::kPool && Contains(call.api->name, "FromPool"));
  if (event.op != kAlloc || !unsaid || event.address == 0 || (event.flags & log::kCaptured) != 0) {
    return -1;
  }
  const UsageApi* vendor = call.gpu->Usage(call);
  if (vendor == nullptr) return -1;
  if (event.memory == log::Memory::kIpc) event.bytes = vendor->SizeOf(event.address);
  return vendor->DeviceOf(event.address);
}

// Whether a successful call was the program's last release of a primary context. A runtime's own
// release at exit does not count, so that the log still shows what was held to the end.
bool EndedPrimaryContext(const Call& call) {
  if (call.api->op != kContextRelease || call.device < 0 || call.beneath_runtime) return false;
  const UsageApi* vendor = call.gpu->Usage(call);
  return vendor != nullptr && vendor->PrimaryContextIsGone(call.device);
}

// Two of HIP's launch functions are exported under C++ names.
std::string_view CName(std::string_view symbol) {
  size_t length = 0;
  if (!symbol.starts_with("_Z")) return symbol;
  const char* name = std::from_chars(symbol.begin() + 2, symbol.end(), length).ptr;
  return {name, length};
}

// One call's dealings with the shared state, under the session's lock.
class Bookkeeper {
 public:
  Bookkeeper(Session& session, const Call& call, ThreadState& thread)
      : lock_(session.mutex),
        header_(session.writer.header()),
        order_(session.order),
        ledger_(session.ledger),
        call_(call),
        thread_(thread),
        event_(thread.event) {}

  void Locate(Context context);
  void Enter();
  void NoteShapeHistory();
  void Return(bool succeeded, Waited waited);

 private:
  void Adopt(const StreamState* stream);
  StreamState* Stream() { return order_.Find(event_.stream, thread_.stream_cache); }
  void NoteEvent();
  bool EventIsUnchanged() const;
  bool HasSideEvents() const { return (call_.side_events[0] | call_.side_events[1]) != 0; }
  void BeginSideRecords();
  void EndSideRecords(bool succeeded);
  void ReturnFromWork(bool succeeded, Waited waited);
  void Succeed();
  void SetPeerAccess(int peer, bool granted);
  void EndContext();

  const std::lock_guard<SpinLock> lock_;
  log::Header& header_;
  StreamOrder& order_;
  Ledger& ledger_;
  const Call& call_;
  ThreadState& thread_;
  log::Event& event_;
};

void Bookkeeper::Adopt(const StreamState* stream) {
  if (stream == nullptr) return;
  event_.stream = stream->id();
  event_.stream_type = stream->type;
  if (stream->device >= 0 && call_.device < 0) event_.device = static_cast<int16_t>(stream->device);
  if (stream->capture != 0 && event_.op != kCaptureEnd) event_.flags |= log::kCaptured;
}

void Bookkeeper::Locate(Context context) {
  thread_.context = order_.Identify(event_.vendor, context, thread_.stream_cache);
  event_.device = static_cast<int16_t>(call_.device >= 0 ? call_.device : context.device);
  if (event_.device < 0) {
    event_.device = static_cast<int16_t>(order_.DeviceOf(event_.vendor, context.handle));
  }
  if (!UsesStream(call_)) return;
  Adopt(order_.Use(StreamOf(call_), thread_.serial, thread_.stream_cache));
}

[[gnu::noinline]] void Bookkeeper::NoteEvent() {
  const EventState* known = order_.FindEvent(call_.address);
  if (known == nullptr) return;
  thread_.covered = known->covered;
  thread_.version = known->version;
  thread_.capture = known->capture;
}

bool Bookkeeper::EventIsUnchanged() const {
  const EventState* known = order_.FindEvent(call_.address);
  return known != nullptr && known->version == thread_.version;
}

void Bookkeeper::NoteShapeHistory() {
  if (event_.op == kLaunch && thread_.kernel != nullptr && (event_.flags & log::kCaptured) == 0) {
    event_.flags |= thread_.kernel->shapes.Add(event_);
  }
}

// Where the peer is not known, access to every GPU is assumed: no kernel is then accused for it.
void Bookkeeper::SetPeerAccess(int peer, bool granted) {
  if (event_.device < 0 || event_.device >= std::ssize(header_.peers)) return;
  uint64_t& peers = header_.peers[event_.device];
  const bool known = peer >= 0 && peer < std::ssize(header_.peers);
  if (granted) peers |= known ? uint64_t{1} << peer : UINT64_MAX;
  if (!granted && known) peers &= ~(uint64_t{1} << peer);
}

// An event that a launch records can fire before its kernel has ended, and one that a graph records
// can fire at any replay. So neither proves anything.
[[gnu::noinline]] void Bookkeeper::BeginSideRecords() {
  if (call_.more_side_events) order_.ShareAllEvents();
  for (const Address event : call_.side_events) {
    if (event == 0) continue;
    if (event_.op == kGraph || (event_.flags & log::kCaptured) != 0) order_.ShareEvent(event);
    if (event_.op == kLaunch) order_.ResetEvent(event);
  }
}

[[gnu::noinline]] void Bookkeeper::EndSideRecords(bool succeeded) {
  for (const Address event : call_.side_events) {
    const EventState* known = order_.FindEvent(event);
    // A stream that waits for it joins the launch's capture.
    if (known != nullptr) {
      order_.SetEvent(event, known->version, {}, succeeded ? thread_.capture : 0);
    }
  }
}

// What a call will prove is fixed here: work that another thread submits later is not covered.
void Bookkeeper::Enter() {
  StreamState* stream = Stream();
  VectorClock& covered = thread_.covered;
  covered.clear();
  thread_.version = 0;
  thread_.capture = stream != nullptr ? stream->capture : 0;
  const bool live = stream != nullptr && stream->capture == 0;

  if (HasSideEvents()) [[unlikely]]
    BeginSideRecords();
  if (IsWork(event_.op) && live) {
    if ((IsLaunch(event_.op) && call_.overlap != log::kAnyOrder) || call_.may_block) {
      order_.AddImplicit(*stream, covered);
      thread_.version = order_.tick();
    }
    if (call_.may_block) order_.AddStream(*stream, covered);
    event_.ordinal = order_.BeginWork(*stream);
    if (stream->marker == log::EndMarker(event_.ordinal - 1) && stream->marker != 0) {
      event_.flags |= log::kBehindEndMarker;
    } else if (stream->marker == log::StartMarker(event_.ordinal - 1)) {
      event_.flags |= log::kBehindStartMarker;
    }
  } else if (IsWork(event_.op) && stream != nullptr && event_.vendor == Vendor::kHip) {
    event_.flags |= log::kMayHaveRun;
  }
  if (live && (event_.op == kEventWait || event_.op == kStreamOther)) stream->may_be_held = true;
  NoteShapeHistory();
  switch (event_.op) {
    case kEventRecord:
      thread_.version = order_.ResetEvent(call_.address);
      if (call_.context != 0) order_.AddContext(thread_.context, covered);
      [[fallthrough]];
    case kStreamSync:
    case kStreamQuery:
      if (live) order_.AddStream(*stream, covered);
      break;
    case kDeviceSync:
      order_.AddContext(thread_.context, covered);
      break;
    case kEventSync:
    case kEventQuery:
    case kEventWait:
    case kEventDestroy:
      thread_.capture = 0;
      NoteEvent();
      break;
    case kFree:
      thread_.version = ledger_.BlockAt(event_);
      break;
    default:
      break;
  }
}

void Bookkeeper::ReturnFromWork(bool succeeded, Waited waited) {
  StreamState* stream = Stream();
  if (stream == nullptr || (event_.flags & log::kCaptured) != 0) return;
  // The thread's first call had no context to look its stream up in.
  if (event_.ordinal == 0) event_.ordinal = order_.BeginWork(*stream);
  order_.EndWork(*stream);
  if (!succeeded) return;
  stream->accepted_ns = event_.start_ns;
  stream->last_kernel = thread_.kernel;
  if (call_.may_block && waited == Waited::kForNothing) return;
  if (!thread_.covered.empty()) order_.AddWaits(*stream, thread_.covered);
  stream->ordered_until = std::max(stream->ordered_until, thread_.version);
  if (!call_.may_block) return;
  order_.Prove(thread_.covered);
  // An ordinal proves all below it, so not while another thread's call may come between.
  if (waited == Waited::kForItself && stream->record->proved + 1 == event_.ordinal) {
    stream->record->proved = event_.ordinal;
  }
}

void Bookkeeper::EndContext() {
  const ContextId context =
      call_.device >= 0 ? order_.PrimaryContext(event_.vendor, call_.device) : thread_.context;
  order_.DoubtHandles(event_.vendor, event_.device);
  order_.EndContext(context);
  ledger_.EndContext(context, event_);
}

[[gnu::noinline]] void Bookkeeper::Succeed() {
  StreamState* stream = Stream();
  // Opening one may switch peer access on.
  if (event_.op == kAlloc && event_.memory == log::Memory::kIpc) SetPeerAccess(-1, true);
  if (call_.new_context != NewContext::kNone) {
    order_.DefineContext(event_.vendor, {event_.address, call_.device}, call_.new_context,
                         call_.context != 0 ? thread_.context : 0);
  }
  switch (event_.op) {
    case kDeviceSync:
    case kStreamSync:
    case kStreamQuery:
      order_.Prove(thread_.covered);
      break;
    case kEventSync:
    case kEventQuery:
      if (EventIsUnchanged()) order_.Prove(thread_.covered);
      break;
    case kEventRecord:
      // An external record is a node of the graph, and joins no stream to the capture.
      order_.SetEvent(call_.address, thread_.version, thread_.covered,
                      stream != nullptr && !HasSideEvents() ? stream->capture : 0);
      break;
    case kEventWait:
      if (stream == nullptr || stream->capture != 0 || !EventIsUnchanged()) break;
      stream->capture = thread_.capture;
      order_.AddWaits(*stream, thread_.covered);
      break;
    case kEventCreate:
      order_.CreateEvent(event_.address);
      if (call_.shared_event) order_.ShareEvent(event_.address);
      break;
    case kEventDestroy:
      order_.DestroyEvent(call_.address, thread_.version);
      break;
    case kStreamCreate: {
      const bool owner_known = call_.new_stream != log::StreamType::kUnknown || call_.context != 0;
      Adopt(order_.Create(event_.vendor, event_.address, call_.new_stream,
                          owner_known ? thread_.context : 0, event_.device));
      break;
    }
    case kStreamDestroy:
      if (stream != nullptr) order_.Destroy(*stream);
      break;
    case kCaptureBegin:
      if (stream != nullptr) order_.BeginCapture(*stream);
      break;
    case kPeerAccess:
      SetPeerAccess(call_.peer >= 0 ? call_.peer : order_.DeviceOf(event_.vendor, call_.address),
                    call_.grants);
      break;
    case kContextEnd:
      EndContext();
      break;
    case kContextRelease:
      order_.DoubtHandles(event_.vendor, event_.device);
      if (call_.context != 0) order_.ForgetGreenContext(thread_.context);
      break;
    default:
      break;
  }
}

void Bookkeeper::Return(bool succeeded, Waited waited) {
  if (succeeded && event_.op == kLaunch) {
    ledger_.accounts().Advance(event_);
  } else {
    ledger_.Record(call_, event_, {thread_.context, thread_.capture, thread_.version});
  }
  if (IsWork(event_.op)) {
    if (HasSideEvents()) [[unlikely]]
      EndSideRecords(succeeded);
    ReturnFromWork(succeeded, waited);
  } else if (event_.op == kCaptureEnd) {
    // It ends even when it fails. If it did not, later launches are merely suspects too many.
    order_.EndCapture(thread_.capture);
  } else if (succeeded) {
    Succeed();
  } else if (event_.op == kEventRecord) {
    order_.SetEvent(call_.address, thread_.version, {}, 0);
  }
}

void StoreArguments(log::Writer& writer, ThreadState& thread) {
  log::Event& event = thread.event;
  const auto& [layout, bytes] = thread.arguments;
  if (event.op == kLaunch && layout != log::kNone) {
    event.details = writer.details().Add(event.address, layout, bytes);
  }
}

Context ContextOf(const Call& call) {
  const Context current = MayAskContext(call) ? call.gpu->CurrentContext(call) : Context();
  const bool other = call.context != 0 && call.context != current.handle;
  return other ? Context{call.context, -1} : current;
}

// Starts the thread's event afresh.
void Begin(const Call& call, ThreadState& thread) {
  thread.caller = call.caller;
  // Not with braces, which would clear it by a slow string instruction.
  log::Event& event = *new (&thread.event) log::Event;
  event.address = call.address;
  event.source = call.source;
  event.bytes = call.bytes;
  for (size_t axis = 0; axis < event.grid.size(); ++axis) {
    event.grid[axis] = call.grid[axis];
    event.block[axis] = call.block[axis];
  }
  event.thread = thread.id;
  event.flags = call.overlap;
  event.op = IsRecorded(call.api->op) ? call.api->op : kOther;
  event.vendor = call.api->vendor;
  event.memory = call.memory;
}

[[gnu::noinline]] log::Ref StoreApiName(Session& session, const Api& api, ThreadState& thread) {
  const log::Ref name = session.writer.heap().AddText(CName(api.name));
  thread.api_names.Add(reinterpret_cast<uintptr_t>(&api), name);
  return name;
}

log::Ref ApiName(Session& session, const Api& api, ThreadState& thread) {
  const log::Ref* known = thread.api_names.Find(reinterpret_cast<uintptr_t>(&api));
  return known != nullptr ? *known : StoreApiName(session, api, thread);
}

// These two need the lock that `books` holds.
void Locate(Session& session, Bookkeeper& books, Context context, log::Event& event) {
  if (IsLaunch(event.op)) {
    event.launch = session.launches.load(std::memory_order_relaxed) + 1;
    session.launches.store(event.launch, std::memory_order_relaxed);
  }
  books.Locate(context);
}

void Append(Session& session, Bookkeeper& books, ThreadState& thread) {
  books.Enter();
  StoreArguments(session.writer, thread);
  session.waits.Enter(thread.waits, thread.event);
}

// The processor's counter may have run a little ahead of the clock.
void NoteReturn(ThreadState& thread) {
  thread.event.end_ns = std::max(thread.clock.Now(), thread.event.start_ns);
  thread.event.flags |= log::kReturned;
}

}  // namespace

[[gnu::flatten]] bool RecordRoutineEntry(Session& session, const Call& call, ThreadState& thread) {
  if (call.api->op == kFree) session.ledger.Expect(call.address);
  Begin(call, thread);
  log::Event& event = thread.event;
  event.start_ns = thread.clock.Now();
  if (!session.sites.Recall(call, thread)) return false;
  RecallKernel(session, call, thread);
  if (call.has_kernel && (thread.kernel == nullptr || thread.layout == nullptr)) return false;
  event.api = ApiName(session, *call.api, thread);
  const Context context = ContextOf(call);
  if (context.handle == 0) return false;
  Bookkeeper books(session, call, thread);
  Locate(session, books, context, event);
  Append(session, books, thread);
  return true;
}

[[gnu::flatten]] void RecordRoutineReturn(Session& session, const Call& call, ThreadState& thread) {
  if (call.out != nullptr) {
    thread.event.address = *call.out;
    session.ledger.Expect(thread.event.address);
  }
  NoteReturn(thread);
  const Waited waited = call.may_block ? WhatCopyWaitedFor(session, call) : Waited::kForNothing;
  Bookkeeper books(session, call, thread);
  books.Return(true, waited);
  session.waits.Return(thread, thread.waits, thread.event);
}

void Describe(Session& session, const Call& call, ThreadState& thread) {
  log::Event& event = thread.event;
  const int16_t last_device = event.device;
  Begin(call, thread);
  session.sites.Capture(call, thread);
  RecallKernel(session, call, thread);

  const Context context = ContextOf(call);
  Bookkeeper books(session, call, thread);
  Locate(session, books, context, event);
  if (!MayAskContext(call)) event.device = last_device;
}

void RecordEntry(Session& session, const Call& call, ThreadState& thread) {
  thread.event.start_ns = thread.clock.Now();
  thread.event.api = ApiName(session, *call.api, thread);
  {
    Bookkeeper books(session, call, thread);
    Append(session, books, thread);
  }
  // Only now: this may load the kernel, and so block as the launch would.
  if (!LearnKernel(session, call, thread, thread.must_know_arguments)) return;
  const std::lock_guard lock(session.mutex);
  StoreArguments(session.writer, thread);
  session.writer.Update(thread.event);
}

void RecordReturn(Session& session, const Call& call, ThreadState& thread, int status) {
  log::Event& event = thread.event;
  NoteReturn(thread);
  if (status == kSuccess && call.out != nullptr) {
    event.address = *call.out;
    if (call.out_pitch != nullptr) event.bytes = *call.out_pitch * call.rows;
    // HIP 5.2's hipMallocAsync reports a failure so.
    if (call.memory == log::Memory::kPool && event.address == 0 && event.bytes != 0) {
      status = kOutOfMemory;
    }
  }
  event.status = status;
  const bool succeeded = status == kSuccess;

  if (IsWork(event.op) && !succeeded) {
    const bool own_fault =
        IsLaunch(event.op) && IsFault(event.vendor, event.op, status) && call.gpu->LaunchesBlock();
    if (!own_fault) event.flags |= log::kNoSuspect;
  }
  const bool named_late = thread.kernel == nullptr;
  const bool got_arguments = succeeded && LearnKernel(session, call, thread, true);
  if (event.op == kContextEnd || event.op == kContextRelease) session.kernels.ForgetHandles();
  if (succeeded && EndedPrimaryContext(call)) event.op = kContextEnd;
  // The runtime makes a context current during a thread's first call.
  const bool relocate =
      thread.context == 0 && event.ordinal == 0 && (succeeded || status == kOutOfMemory);
  const Context context = relocate ? ContextOf(call) : Context();
  const int device = succeeded ? Measure(call, event) : -1;
  const Waited waited =
      succeeded && call.may_block ? WhatCopyWaitedFor(session, call) : Waited::kForNothing;

  Bookkeeper books(session, call, thread);
  if (context.handle != 0) books.Locate(context);
  if (device >= 0) event.device = static_cast<int16_t>(device);
  if (named_late) books.NoteShapeHistory();
  if (got_arguments) StoreArguments(session.writer, thread);
  books.Return(succeeded, waited);
  StoreBlindSpots(session.writer.header().fault);
  session.waits.Return(thread, thread.waits, event);
}

void RecordKernelLoad(Session& session, const Call& call, ThreadState& thread) {
  thread.event = {.site = {},
                  .thread = thread.id,
                  .device = thread.event.device,
                  .op = call.api->op,
                  .vendor = call.api->vendor};
  session.sites.Capture(call, thread);
  thread.event.api = session.writer.heap().AddText(call.api->name);
  const std::lock_guard lock(session.mutex);
  session.waits.OpenUnrecorded(thread.waits.call, thread.event);
}

}  // namespace gpuguard::preload

#include "model/call_order.h"

#include <bit>

#include "base/status.h"

namespace gpuguard {
namespace {

using enum Op;

bool UsesStream(const Call& call) { return call.has_stream || IsWork(call.api->op); }
bool HasSideEvents(const Call& call) { return (call.side_events[0] | call.side_events[1]) != 0; }

Address StreamHandle(const Call& call) { return UsesStream(call) ? StreamOf(call) : 0; }

// No handle has the highest bit.
Address ContextHandle(const Call& call, Context context) {
  return context.handle | uint64_t{call.api->vendor == Vendor::kHip} << 63;
}

uint64_t KeyOf(Address context, Address stream) {
  return (context ^ std::rotl(stream, 24)) | uint64_t{1} << 62;
}

void Adopt(StreamState* stream, const Call& call, OpenCall& open) {
  open.stream = stream;
  if (stream == nullptr) return;
  log::Event& event = open.event;
  event.stream = stream->id;
  event.stream_type = stream->type;
  if (stream->device >= 0 && call.device < 0) event.device = static_cast<int16_t>(stream->device);
  open.capture = stream->capture;
  if (open.capture != 0 && event.op != kCaptureEnd) event.flags |= log::kCaptured;
}

// An event that a launch records can fire before its kernel has ended, and one that a graph records
// can fire at any replay. So neither proves anything.
void BeginSideRecords(StreamOrder& order, const Call& call, const log::Event& event) {
  if (call.more_side_events) order.ShareAllEvents();
  for (const Address handle : call.side_events) {
    if (handle == 0) continue;
    if (event.op == kGraph || (event.flags & log::kCaptured) != 0) order.ShareEvent(handle);
    if (event.op == kLaunch) order.ResetEvent(handle);
  }
}

void EndWork(StreamOrder& order, const Call& call, const OpenCall& open, Waited waited) {
  const bool succeeded = open.event.status == kSuccess;
  for (const Address handle : call.side_events) {
    // A stream that waits for it joins the launch's capture.
    if (const EventState* known = order.FindEvent(handle)) {
      order.SetEvent(handle, known->version, {}, succeeded ? open.capture : 0);
    }
  }
  if (open.event.ordinal == 0 || !succeeded) return;
  if (call.may_block && waited == Waited::kForNothing) return;
  StreamState& stream = *open.stream;
  order.AddWaits(stream, open.covered);
  stream.ordered_until = std::max<uint64_t>(stream.ordered_until, open.version);
  if (!call.may_block) return;
  order.Prove(open.covered);
  // An ordinal proves all below it, so not while another thread's call may come between.
  if (waited == Waited::kForItself && stream.proved() + 1 == open.event.ordinal) {
    stream.Prove(open.event.ordinal);
  }
}

bool EventIsUnchanged(const StreamOrder& order, const Call& call, const OpenCall& open) {
  const EventState* known = order.FindEvent(call.address);
  return known != nullptr && known->version == open.version;
}

void Succeed(StreamOrder& order, const Call& call, OpenCall& open) {
  const log::Event& event = open.event;
  StreamState* stream = order.Find(event.stream);
  if (call.new_context != NewContext::kNone) {
    order.DefineContext(event.vendor, {event.address, call.device}, call.new_context,
                        call.context != 0 ? open.context : 0);
  }
  switch (event.op) {
    case kDeviceSync:
    case kStreamSync:
    case kStreamQuery:
      return order.Prove(open.covered);
    case kEventSync:
    case kEventQuery:
      if (EventIsUnchanged(order, call, open)) order.Prove(open.covered);
      return;
    case kEventRecord:
      // An external record is a node of the graph, and joins no stream to the capture.
      return order.SetEvent(call.address, open.version, open.covered,
                            stream != nullptr && !HasSideEvents(call) ? stream->capture.load() : 0);
    case kEventWait:
      if (stream == nullptr || stream->capture != 0 || !EventIsUnchanged(order, call, open)) return;
      stream->capture = open.capture;
      return order.AddWaits(*stream, open.covered);
    case kEventCreate:
      order.CreateEvent(event.address);
      if (call.shared_event) order.ShareEvent(event.address);
      return;
    case kEventDestroy:
      return order.DestroyEvent(call.address, open.version);
    case kStreamCreate: {
      const bool owner_known = call.new_stream != log::StreamType::kUnknown || call.context != 0;
      return Adopt(order.Create(event.vendor, event.address, call.new_stream,
                                owner_known ? open.context : 0, event.device),
                   call, open);
    }
    case kStreamDestroy:
      if (stream != nullptr) order.Destroy(*stream);
      return;
    case kCaptureBegin:
      if (stream != nullptr) order.BeginCapture(*stream);
      return;
    case kContextRelease:
      order.DoubtHandles(event.vendor, event.device);
      if (call.context != 0) order.ForgetGreenContext(open.context);
      return;
    default:
      return;
  }
}

}  // namespace

bool Recall(const StreamOrder& order, const Call& call, Context context, OpenCall& open) {
  if (open.context_generation != order.context_generation()) return false;
  const Address context_handle = ContextHandle(call, context);
  const Address stream_handle = StreamHandle(call);
  const KnownHandles* known = open.handles.Find(KeyOf(context_handle, stream_handle));
  if (known == nullptr || known->context_handle != context_handle ||
      known->stream_handle != stream_handle ||
      (context.device >= 0 && context.device != known->device) ||
      (known->stream != nullptr && known->stream->reachable_as != known->stream_id)) {
    return false;
  }
  open.context = known->context;
  open.event.device = static_cast<int16_t>(call.device >= 0 ? call.device : known->device);
  if (stream_handle != 0) Adopt(known->stream, call, open);
  return true;
}

void Locate(StreamOrder& order, const Call& call, Context context, OpenCall& open) {
  const Vendor vendor = call.api->vendor;
  if (std::exchange(open.context_generation, order.context_generation()) !=
      order.context_generation()) {
    open.handles.Clear();
  }
  open.context = order.Identify(vendor, context);
  const int device = context.device >= 0 ? context.device : order.DeviceOf(vendor, context.handle);
  open.event.device = static_cast<int16_t>(call.device >= 0 ? call.device : device);
  KnownHandles known{ContextHandle(call, context), StreamHandle(call), open.context, device};
  if (known.stream_handle != 0) {
    known.stream =
        order.Use(vendor, known.stream_handle, open.context, context.device, open.serial);
    Adopt(known.stream, call, open);
    if (known.stream == nullptr) return;
    known.stream_id = known.stream->id;
  }
  if (open.context != 0) open.handles.Add(KeyOf(known.context_handle, known.stream_handle), known);
}

void Begin(StreamOrder& order, const Call& call, OpenCall& open) {
  const log::Event& event = open.event;
  StreamState* stream = order.Find(event.stream);
  const bool live = stream != nullptr && stream->capture == 0;
  if (HasSideEvents(call)) BeginSideRecords(order, call, event);
  if (IsWork(event.op) && live) {
    if ((IsLaunch(event.op) && call.overlap != log::kAnyOrder) || call.may_block) {
      open.version = order.tick();
      order.AddImplicit(*stream, open.covered);
    }
    if (call.may_block) order.AddStream(*stream, open.covered);
  }
  if (live && (event.op == kEventWait || event.op == kStreamOther)) stream->may_be_held = true;
  switch (event.op) {
    case kEventRecord:
      open.version = order.ResetEvent(call.address);
      if (call.context != 0) order.AddContext(open.context, open.covered);
      [[fallthrough]];
    case kStreamSync:
    case kStreamQuery:
    case kStreamOther:
      if (live) order.AddStream(*stream, open.covered);
      return;
    case kDeviceSync:
      return order.AddContext(open.context, open.covered);
    case kEventSync:
    case kEventQuery:
    case kEventWait:
    case kEventDestroy:
      open.capture = 0;
      if (const EventState* known = order.FindEvent(call.address)) {
        open.covered = known->covered;
        open.version = known->version;
        open.capture = known->capture;
      }
      return;
    default:
      return;
  }
}

ContextId End(StreamOrder& order, const Call& call, OpenCall& open, Waited waited) {
  const log::Event& event = open.event;
  if (IsWork(event.op)) {
    EndWork(order, call, open, waited);
  } else if (event.op == kCaptureEnd) {
    // It ends even when it fails. If it did not, later launches are merely suspects too many.
    order.EndCapture(open.capture);
  } else if (event.status != kSuccess) {
    if (event.op == kEventRecord) order.SetEvent(call.address, open.version, {}, 0);
  } else if (event.op != kContextEnd) {
    Succeed(order, call, open);
  } else {
    const ContextId ended =
        call.device >= 0 ? order.PrimaryContext(event.vendor, call.device) : open.context;
    order.DoubtHandles(event.vendor, event.device);
    order.EndContext(ended);
    return ended;
  }
  return 0;
}

}  // namespace gpuguard

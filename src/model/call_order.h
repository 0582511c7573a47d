#pragma once

#include "base/thread_cache.h"
#include "log/markers.h"
#include "model/stream_order.h"

// What each call does to the order of streams. The same calls in the same order give the same
// result, whether they come from a hook or from a log.
namespace gpuguard {

// What the return of a copy proves about its stream.
enum class Waited : uint8_t { kForNothing, kForEarlierWork, kForItself };

// What a pair of a context's and a stream's handles stands for.
struct KnownHandles {
  Address context_handle = 0;
  Address stream_handle = 0;  // 0 for calls that use no stream.
  ContextId context = 0;
  int device = -1;
  StreamState* stream = nullptr;
  uint32_t stream_id = 0;
};

// One thread's call, from its entry to its return.
struct OpenCall {
  log::Event event;
  ContextId context = 0;
  StreamState* stream = nullptr;  // Its slot may go to another once it is destroyed and idle.
  VectorClock covered;            // What it waits for, and so proves or puts ahead of itself.
  uint64_t version = 0;           // Of the event that it uses; for work, the tick at entry.
  uint64_t capture = 0;
  uint64_t serial = 0;  // Of the thread. Unlike the kernel's id, it is never reused.

  // The handles that the thread has used.
  uint64_t context_generation = 0;
  ThreadCache<KnownHandles> handles;
};

// These need no lock.

// Sets the call's context, device and stream. False if the thread has not met their handles.
bool Recall(const StreamOrder& order, const Call& call, Context context, OpenCall& open);
// Whether Begin and End have more to do for it than to add the legacy stream's order.
inline bool ChangesOrder(const Call& call) {
  return !IsWork(call.api->op) || call.may_block ||
         (call.side_events[0] | call.side_events[1]) != 0;
}
// Gives work its place on its stream.
inline void Submit(OpenCall& open) {
  log::Event& event = open.event;
  if (!IsWork(event.op) || open.stream == nullptr) return;
  if ((event.flags & log::kCaptured) != 0) {
    if (event.vendor == Vendor::kHip) event.flags |= log::kMayHaveRun;
    return;
  }
  event.ordinal = open.stream->BeginWork();
  if (const uint64_t marker = open.stream->marker; marker != 0) [[unlikely]] {
    if (marker == log::EndMarker(event.ordinal - 1)) event.flags |= log::kBehindEndMarker;
    if (marker == log::StartMarker(event.ordinal - 1)) event.flags |= log::kBehindStartMarker;
  }
}

// These need the order to themselves.

void Locate(StreamOrder& order, const Call& call, Context context, OpenCall& open);
// What a call will prove is fixed here: work that another thread submits later is not covered.
void Begin(StreamOrder& order, const Call& call, OpenCall& open);
// Returns the context that the call has ended, or 0.
ContextId End(StreamOrder& order, const Call& call, OpenCall& open, Waited waited);

}  // namespace gpuguard

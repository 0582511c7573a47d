#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "log/format.h"
#include "model/call.h"

namespace gpuguard {

namespace preload {
struct Kernel;
}

// For some streams, an ordinal up to which their work is meant. Sorted by stream.
using VectorClock = std::vector<std::pair<uint32_t, uint64_t>>;

// A context as the engine numbers them, from 1; 0 is unknown.
using ContextId = uint32_t;

struct StreamState {
  log::Stream* record = nullptr;
  log::StreamType type = log::StreamType::kUnknown;
  ContextId context = 0;
  int device = -1;
  // The context whose sync covers it. Unlike `context`, it is never current for a green context's
  // own stream. A sync of the device's primary context covers a green one's too.
  ContextId owner = 0;
  bool green = false;
  uint64_t thread = 0;  // The owner of a per-thread stream.
  uint32_t in_flight = 0;
  // Threads may reach the vendor in another order than they reached us, so a wait covers only the
  // work whose calls had all returned.
  uint64_t settled = 0;
  VectorClock waits{};   // What its later work cannot overtake.
  uint64_t capture = 0;  // The capture that it is part of, or 0.
  bool began_capture = false;
  // In ticks: when it last got work or a wait, and up to when `waits` has the legacy order.
  uint64_t changed = 0;
  uint64_t ordered_until = 0;
  uint64_t accepted_ns = 0;  // When the newest call began that gave it work.
  bool destroyed = false;
  bool reachable = true;  // Its handle is known to be valid.
  // Sync mode has given up waiting for it, until this ordinal is proved.
  uint64_t stalled_until = 0;
  preload::Kernel* last_kernel = nullptr;
  uint64_t marker = 0;  // The newest that has been submitted to it.
  bool being_marked = false;
  bool may_be_held = false;  // It was told to wait for something after that marker.

  bool stalled() const { return record->proved < stalled_until; }
  void Stall() { stalled_until = std::max(record->submitted, record->proved + 1); }
  uint32_t id() const { return record->id; }
  bool idle() const { return record->proved == record->submitted; }
};

struct EventState {
  VectorClock covered;
  uint64_t capture = 0;
  uint64_t version = 0;
  uint32_t recording = 0;  // Calls that are about to change it.
  bool shared = false;     // A graph or another process may record it, so it proves nothing.
};

// A thread's last context and stream, which it is likely to use again.
struct StreamCache {
  uint64_t generation = 0;
  Vendor vendor = Vendor::kCuda;
  Context context;
  ContextId id = 0;
  Address handle = 0;
  StreamState* stream = nullptr;
};

// What is known to have finished. It claims only what the vendors document. Not thread-safe.
class StreamOrder {
 public:
  StreamOrder(std::span<log::Stream> table, log::Section& section)
      : table_(table), section_(section) {}

  // One that has not been defined is taken for its device's primary context.
  ContextId Identify(Vendor vendor, Context context);
  // An alias stands for `original`, or with 0 for the device's primary context.
  void DefineContext(Vendor vendor, Context context, NewContext kind, ContextId original);
  void ForgetGreenContext(ContextId context);

  // Null if the table is full, and for a default stream of an unknown context.
  StreamState* Use(Vendor vendor, Address handle, ContextId context, int device, uint64_t thread);
  // `context` is 0 if it is not known.
  StreamState* Create(Vendor vendor, Address handle, log::StreamType type, ContextId context,
                      int device);
  // Null once the stream has been retired, which means that all its work has finished.
  StreamState* Find(uint32_t id);
  void Destroy(StreamState& stream);

  // The same three, which look nothing up if `last` has the answer. Use must follow Identify.
  ContextId Identify(Vendor vendor, Context context, StreamCache& last) {
    if (last.generation != generation_ || last.vendor != vendor ||
        last.context.handle != context.handle || last.context.device != context.device) {
      last = {generation_, vendor, context, Identify(vendor, context)};
    }
    return last.id;
  }
  StreamState* Use(Address handle, uint64_t thread, StreamCache& last) {
    if (last.stream == nullptr || last.handle != handle) {
      last.handle = handle;
      last.stream = Use(last.vendor, handle, last.id, last.context.device, thread);
    }
    return last.stream;
  }
  StreamState* Find(uint32_t id, const StreamCache& last) {
    if (id == 0) return nullptr;
    const bool same = last.generation == generation_ && last.stream != nullptr;
    return same && last.stream->id() == id ? last.stream : Find(id);
  }

  std::vector<uint32_t> BusyStreams(Vendor vendor) const;
  // Whether a stream of the device is busy, and has accepted work at that time or later.
  bool IsBusySince(Vendor vendor, int device, uint64_t ns) const;

  uint64_t BeginWork(StreamState& stream) {
    ++stream.in_flight;
    return ++stream.record->submitted;
  }
  void EndWork(StreamState& stream) {
    if (--stream.in_flight == 0) stream.settled = stream.record->submitted;
    stream.changed = ++last_version_;
  }

  // These add to `covered`: what a wait on the stream covers; what the legacy stream's rules put
  // ahead of new work on it; what a wait on the context covers.
  void AddStream(StreamState& stream, VectorClock& covered);
  void AddImplicit(const StreamState& stream, VectorClock& covered) {
    if (ordered_.size() > 1) AddOrdered(stream, covered);
  }
  void AddContext(ContextId context, VectorClock& covered);
  void AddWaits(StreamState& stream, const VectorClock& covered);
  uint64_t tick() const { return last_version_; }
  void Prove(const VectorClock& covered);

  const EventState* FindEvent(Address handle) const;
  // Around a call that records the event. The first forgets what it stood for, and returns its new
  // version; the second must follow even if the call fails.
  uint64_t ResetEvent(Address handle);
  void SetEvent(Address handle, uint64_t version, const VectorClock& covered, uint64_t capture);
  void ShareEvent(Address handle);
  void ShareAllEvents();
  void CreateEvent(Address handle) { events_.erase(handle); }
  void DestroyEvent(Address handle, uint64_t version);

  void BeginCapture(StreamState& stream);
  void EndCapture(uint64_t capture);
  // Whether a capture forbids the use of this stream.
  bool IsOffLimits(const StreamState& stream) const;

  // -1 if unknown.
  int DeviceOf(Vendor vendor, Address context) const;
  // 0 if none has been seen, or several that could be it.
  ContextId PrimaryContext(Vendor vendor, int device) const;
  void EndContext(ContextId context);
  // The device's contexts may be gone, and their handles with them.
  void DoubtHandles(Vendor vendor, int device);

 private:
  using Key = std::tuple<Vendor, Address, ContextId, uint64_t>;
  struct KnownContext {
    ContextId id;
    int device;
    NewContext kind = NewContext::kNone;  // Never kAlias.
  };
  using Contexts = std::map<std::pair<Vendor, Address>, KnownContext>;

  const Contexts::value_type* FindContext(ContextId context) const;
  static Key KeyOf(const StreamState& stream);
  StreamState* Add(Vendor vendor, Address handle, StreamState state);
  void Forget(StreamState& stream);
  void AddOrdered(const StreamState& stream, VectorClock& covered);
  void RetireIdleStreams();
  void Merge(const VectorClock& from, VectorClock& into);
  void DropProved(VectorClock& covered) const;

  std::span<log::Stream> table_;
  log::Section& section_;
  std::unordered_map<uint32_t, StreamState> streams_;
  std::map<Key, uint32_t> ids_;
  std::vector<StreamState*> ordered_;  // Those that the legacy stream's rules apply to.
  std::unordered_map<Address, EventState> events_;
  Contexts contexts_;
  VectorClock merged_;  // Scratch space.
  uint32_t last_id_ = 0;
  ContextId last_context_ = 0;
  uint64_t last_version_ = 0;
  size_t retire_at_ = 0;
  uint64_t generation_ = 1;  // Rises when a handle may have come to mean something else.
};

}  // namespace gpuguard

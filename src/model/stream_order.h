#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "log/shared_memory.h"
#include "model/call.h"

namespace gpuguard {

// For each stream, the last ordinal that is covered. Sorted by stream.
using VectorClock = std::vector<std::pair<uint32_t, uint64_t>>;

// A context as the engine numbers them, from 1; 0 is unknown.
using ContextId = uint32_t;

// What never changes about a stream.
struct StreamIdentity {
  log::StreamType type = log::StreamType::kUnknown;
  ContextId context = 0;
  int device = -1;
  // The context whose sync covers it. Unlike `context`, it is never current for a green context's
  // own stream. A sync of the device's primary context covers a green one's too.
  ContextId owner = 0;
  uint64_t thread = 0;  // The owner of a per-thread stream.
  bool green = false;
  uint32_t id = 0;
  log::Stream* record = nullptr;
};

// A launch touches only what is atomic here, and so takes no lock.
struct alignas(64) StreamState : StreamIdentity {
  uint64_t submitted() const { return log::Acquire(record->submitted); }
  uint64_t proved() const { return log::Acquire(record->proved); }
  bool idle() const { return proved() == submitted(); }
  bool is_ordered() const {
    return !green && type != log::StreamType::kNonBlocking && type != log::StreamType::kUnknown;
  }
  // Threads may reach the vendor in another order than they reached us, so a wait covers only the
  // work up to which all calls had returned.
  uint64_t settled() const {
    const uint64_t calls = returned;
    return calls == submitted() ? calls : last_settled.load();
  }
  uint64_t BeginWork() const { return ++std::atomic_ref(record->submitted); }
  void Prove(uint64_t ordinal) const { log::Publish(record->proved, std::max(proved(), ordinal)); }
  bool stalled() const { return proved() < stalled_until; }
  void Stall() { stalled_until = std::max(submitted(), proved() + 1); }

  std::atomic<uint32_t> reachable_as = 0;  // Its id, while its handle is known to be valid.
  std::atomic<uint64_t> capture = 0;       // The capture that it is part of, or 0.

  alignas(64) std::atomic<uint64_t> returned = 0;
  std::atomic<uint64_t> last_settled = 0;
  std::atomic<uint64_t> accepted_ns = 0;  // When the newest call began that gave it work.
  // In ticks: when it last got work or a wait, and up to when `waits` has the legacy order.
  std::atomic<uint64_t> changed = 0;
  std::atomic<uint64_t> ordered_until = 0;
  std::atomic<uint64_t> marker = 0;  // The newest that has been submitted to it.

  VectorClock waits{};  // What its later work cannot overtake.
  bool began_capture = false;
  bool destroyed = false;
  bool ownerless = false;  // A per-thread stream whose thread has ended.
  bool being_marked = false;
  bool may_be_held = false;  // It was told to wait for something after its newest marker.
  // Sync mode has given up waiting for it, until this ordinal is proved.
  uint64_t stalled_until = 0;
};

struct EventState {
  VectorClock covered;
  uint64_t capture = 0;
  uint64_t version = 0;
  uint32_t recording = 0;  // Calls that are about to change it.
  bool shared = false;     // A graph or another process may record it, so it proves nothing.
};

// What is known to have finished. It claims only what the vendors document. Not thread-safe,
// except where it says so.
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

  // Its per-thread streams end with it.
  void EndThread(uint64_t thread);

  std::vector<uint32_t> BusyStreams(Vendor vendor) const;
  // Whether a stream of the device is busy, and has accepted work at that time or later.
  bool IsBusySince(Vendor vendor, int device, uint64_t ns) const;

  // These three need no lock.
  // Rises when a context's handle may have come to mean another.
  uint64_t context_generation() const { return generation_; }
  // Follows each BeginWork.
  void EndWork(StreamState& stream) {
    NoteChange(stream);
    const uint64_t calls = ++stream.returned;
    if (calls == stream.submitted()) stream.last_settled.store(calls, std::memory_order_release);
  }
  // Whether AddImplicit may have something to add.
  bool LagsImplicitOrder(const StreamState& stream) const {
    return blocking_streams_ != 0 && stream.is_ordered() &&
           last_change_[stream.type == log::StreamType::kLegacy ? 0 : 1] > stream.ordered_until;
  }

  // These add to `covered`: what a wait on the stream covers; what the legacy stream's rules put
  // ahead of new work on it; what a wait on the context covers.
  void AddStream(StreamState& stream, VectorClock& covered);
  void AddImplicit(const StreamState& stream, VectorClock& covered);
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
  // This needs no lock.
  bool HasCapture() const { return captures_.load(std::memory_order_relaxed) != 0; }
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
  StreamState* Add(Vendor vendor, Address handle, StreamIdentity identity);
  void NoteChange(StreamState& stream) {
    if (blocking_streams_ == 0 || !stream.is_ordered()) return;
    const uint64_t now = stream.changed = ++last_version_;
    last_change_[stream.type == log::StreamType::kLegacy ? 1 : 0] = now;
  }
  void RetireIdleStreams();
  void Merge(const VectorClock& from, VectorClock& into);
  void DropProved(VectorClock& covered) const;

  std::span<log::Stream> table_;
  log::Section& section_;
  // Threads keep pointers to these, so they are reused and never freed.
  std::deque<StreamState> states_;
  std::vector<StreamState*> spare_;
  std::unordered_map<uint32_t, StreamState&> streams_;
  std::map<Key, uint32_t> ids_;
  std::vector<StreamState*> ordered_;  // Those that the legacy stream's rules apply to.
  std::unordered_map<Address, EventState> events_;
  Contexts contexts_;
  VectorClock merged_;  // Scratch space.
  uint32_t last_id_ = 0;
  ContextId last_context_ = 0;
  size_t retire_at_ = 0;  // New streams until idle ones are retired.

  alignas(64) std::atomic<uint64_t> generation_ = 1;
  std::atomic<size_t> blocking_streams_ = 0;  // Those in `ordered_` that are no legacy stream.
  std::atomic<size_t> captures_ = 0;
  alignas(64) std::atomic<uint64_t> last_version_ = 0;
  std::array<std::atomic<uint64_t>, 2>
      last_change_{};  // Of a blocking stream, and of a legacy one.
};

}  // namespace gpuguard

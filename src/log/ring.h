#pragma once

#include <atomic>
#include <cstring>
#include <span>
#include <vector>

#include "base/spin_lock.h"
#include "log/details.h"
#include "log/format.h"
#include "log/shared_memory.h"
#include "log/unfinished.h"

namespace gpuguard::log {

// The part of the log that one thread writes its calls to. When the thread ends, another gets it.
struct alignas(64) ThreadBuffer {
  // Held by the owner while it writes. Others take it only to stop all threads, or to take an idle
  // one's chunk away.
  SpinLock lock;
  Event* next = nullptr;  // The rest of its chunk.
  Event* end = nullptr;
  Event* newest = nullptr;
  DetailsSpan details;

  std::atomic<bool> taken = true;
  ThreadBuffer* older = nullptr;
};

// The events section, dealt out to threads in chunks. No thread ever waits for another here. The
// chunk that was given back longest ago is used next, so the section holds the newest calls.
class EventRing {
 public:
  explicit EventRing(std::span<char> log);
  ~EventRing();

  // It is given back by clearing `taken`. One caller at a time.
  ThreadBuffer& TakeBuffer();
  // The others follow by `older`.
  ThreadBuffer* newest_buffer() const { return buffers_; }

  // The caller of these two holds the buffer's lock.
  // Gives `event` its sequence number, and puts it in the ring.
  void Append(ThreadBuffer& buffer, Event& event);
  // Completes the buffer's newest event. Its number stays, so a kill meanwhile cannot lose the
  // call.
  static void Update(ThreadBuffer& buffer, const Event& event);

  void NoteTime(uint64_t ns) {
    if (ns > Acquire(header_.last_ns) + kTimeGrainNs) Publish(header_.last_ns, ns);
  }

 private:
  static constexpr uint64_t kOwned = UINT64_MAX;

  struct Chunk {
    std::atomic<uint64_t> given_back_at = 0;  // Where the hand was.
    uint64_t newest = 0;                      // The highest sequence number in it then.
  };

  // A reader takes a slot only if it saw the same sequence number before and after copying it.
  static void StoreBody(Event& slot, const Event& event) {
    constexpr size_t kBody = sizeof event.sequence;
    Publish(slot.sequence, 0);
    Fence();
    std::memcpy(reinterpret_cast<char*>(&slot) + kBody,
                reinterpret_cast<const char*>(&event) + kBody, sizeof event - kBody);
  }
  bool MustKeep(const Event& event) const {
    return event.sequence != 0 && ((event.flags & kReturned) == 0 || IsUnproved(event, streams_));
  }
  uint64_t NextSequence() { return ++std::atomic_ref(section_.used); }
  bool TakeChunk(ThreadBuffer& buffer);
  void GiveBack(ThreadBuffer& buffer);
  void TakeIdleChunks();
  void Hold(const Event& event);

  Header& header_;
  Section& section_;
  const std::span<Event> ring_;
  const std::span<Event> held_;
  const std::span<const Stream> streams_;
  const size_t chunk_size_;
  std::vector<Chunk> chunks_;
  std::vector<SpinLock> held_locks_;
  std::atomic<ThreadBuffer*> buffers_ = nullptr;

  alignas(64) std::atomic<uint64_t> hand_;
  std::atomic<size_t> owned_ = 0;
  std::atomic<size_t> next_held_ = 0;
  std::atomic<bool> held_is_full_ = false;
};

inline void EventRing::Append(ThreadBuffer& buffer, Event& event) {
  if (buffer.next == buffer.end && !TakeChunk(buffer)) [[unlikely]] {
    return RaiseTo(section_.dropped, event.sequence = NextSequence());
  }
  Event& slot = *(buffer.newest = buffer.next++);
  if (MustKeep(slot)) Hold(slot);
  StoreBody(slot, event);
  Publish(slot.sequence, event.sequence = NextSequence());
  ExpectWrite(buffer.next, sizeof(Event));
  NoteTime(event.start_ns);
}

inline void EventRing::Update(ThreadBuffer& buffer, const Event& event) {
  Event* slot = buffer.newest;
  if (slot == nullptr || slot->sequence != event.sequence) return;
  slot->end_ns = event.end_ns;
  slot->address = event.address;
  slot->bytes = event.bytes;
  slot->kernel = event.kernel;
  slot->device = event.device;
  slot->stream = event.stream;
  slot->stream_type = event.stream_type;
  slot->ordinal = event.ordinal;
  slot->details = event.details;
  slot->status = event.status;
  Publish(slot->flags, event.flags);
}

}  // namespace gpuguard::log

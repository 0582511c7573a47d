#include "log/ring.h"

#include <algorithm>
#include <mutex>

namespace gpuguard::log {
namespace {

// A smaller log has smaller chunks, so that it serves as many threads.
constexpr size_t kChunks = 1536;
constexpr size_t kLargestChunk = 32;

}  // namespace

EventRing::EventRing(std::span<char> log)
    : header_(*reinterpret_cast<Header*>(log.data())),
      section_(header_.sections[kEvents]),
      ring_(Records<Event>(log.data(), section_)),
      held_(Records<Event>(log.data(), header_.sections[kHeld])),
      streams_(Records<Stream>(log.data(), header_.sections[kStreams])),
      chunk_size_(std::clamp<size_t>(ring_.size() / kChunks, 1, kLargestChunk)),
      chunks_(ring_.size() / chunk_size_),
      held_locks_(held_.size()),
      hand_(chunks_.size()) {}

EventRing::~EventRing() {
  for (ThreadBuffer* buffer = buffers_; buffer != nullptr;) {
    delete std::exchange(buffer, buffer->older);
  }
}

ThreadBuffer& EventRing::TakeBuffer() {
  for (ThreadBuffer* buffer = buffers_; buffer != nullptr; buffer = buffer->older) {
    if (!buffer->taken && !buffer->taken.exchange(true)) return *buffer;
  }
  auto* buffer = new ThreadBuffer;
  buffer->older = buffers_;
  return *(buffers_ = buffer);
}

void EventRing::GiveBack(ThreadBuffer& buffer) {
  if (buffer.end == nullptr) return;
  Chunk& chunk = chunks_[(buffer.end - ring_.data()) / chunk_size_ - 1];
  chunk.newest = buffer.newest->sequence;
  chunk.given_back_at.store(hand_, std::memory_order_release);
  buffer.next = buffer.end = buffer.newest = nullptr;
  --owned_;
}

void EventRing::TakeIdleChunks() {
  for (ThreadBuffer* buffer = buffers_; buffer != nullptr; buffer = buffer->older) {
    const std::unique_lock lock(buffer->lock, std::try_to_lock);
    if (lock && buffer->newest != nullptr && (buffer->newest->flags & kReturned) != 0) {
      GiveBack(*buffer);
    }
  }
}

// False if every chunk holds the open call of some thread.
bool EventRing::TakeChunk(ThreadBuffer& buffer) {
  GiveBack(buffer);
  const size_t chunks = chunks_.size();
  for (size_t tries = 0; tries < 2 * chunks; ++tries) {
    const uint64_t hand = hand_++;
    const size_t chunk = hand % chunks;
    if (chunk == 0 && owned_ > chunks / 2) TakeIdleChunks();
    // A slow thread may have just filled it.
    uint64_t since = chunks_[chunk].given_back_at;
    if (since == kOwned || since + chunks / 2 > hand ||
        !chunks_[chunk].given_back_at.compare_exchange_strong(since, kOwned)) {
      continue;
    }
    ++owned_;
    const std::span<Event> slots = ring_.subspan(chunk * chunk_size_, chunk_size_);
    buffer.next = slots.data();
    buffer.end = slots.data() + slots.size();
    RaiseTo(section_.dropped, chunks_[chunk].newest);
    return true;
  }
  return false;
}

// A persistent kernel outlives many laps of the ring. Only a few slots are tried, and one while
// they seem all taken, so that a program that never waits for the GPU pays little for it.
void EventRing::Hold(const Event& event) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  for (int tries = held_is_full_.load(kRelaxed) ? 1 : 8; tries > 0; --tries) {
    const size_t index = next_held_.load(kRelaxed);
    next_held_.store(index + 1 == held_.size() ? 0 : index + 1, kRelaxed);
    const std::unique_lock lock(held_locks_[index], std::try_to_lock);
    if (!lock) continue;
    Event& slot = held_[index];
    const bool full = MustKeep(slot);
    held_is_full_.store(full, kRelaxed);
    if (full) continue;
    StoreBody(slot, event);
    return Publish(slot.sequence, event.sequence);
  }
}

}  // namespace gpuguard::log

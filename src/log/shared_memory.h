#pragma once

#include <atomic>
#include <cstddef>
#include <span>

#include "log/format.h"

#ifdef __SANITIZE_THREAD__
extern "C" void AnnotateIgnoreReadsBegin(const char* file, int line);
extern "C" void AnnotateIgnoreReadsEnd(const char* file, int line);
#endif

// How both sides touch a log that another process may be reading or writing.
namespace gpuguard::log {

template <class T>
void Publish(T& field, std::type_identity_t<T> value) {
  std::atomic_ref<T>(field).store(value, std::memory_order_release);
}

template <class T>
T Acquire(const T& field) {
  return std::atomic_ref<T>(const_cast<T&>(field)).load(std::memory_order_acquire);
}

inline void RaiseTo(uint64_t& field, uint64_t value) {
  const std::atomic_ref shared(field);
  for (uint64_t old = shared; old < value && !shared.compare_exchange_weak(old, value);) {
  }
}

// Starts to fetch what the next call will write. The rings are larger than a core's caches, and an
// atomic instruction waits for every store before it.
inline void ExpectWrite(const void* start, size_t bytes) {
  constexpr size_t kCacheLine = 64;
  for (size_t at = 0; at < bytes; at += kCacheLine) {
    __builtin_prefetch(static_cast<const char*>(start) + at, 1);
  }
}

// Keeps the accesses to a record's body between those to its sequence number. The other side is
// another process, which ThreadSanitizer cannot see; it refuses to compile fences.
inline void Fence() {
#ifndef __SANITIZE_THREAD__
  std::atomic_thread_fence(std::memory_order_acq_rel);
#endif
}

// While one lives, this thread touches what others may be writing, and checks for that itself.
// ThreadSanitizer is told so.
struct UnorderedAccess {
#ifdef __SANITIZE_THREAD__
  UnorderedAccess() { AnnotateIgnoreReadsBegin(__FILE__, __LINE__); }
  ~UnorderedAccess() { AnnotateIgnoreReadsEnd(__FILE__, __LINE__); }
#else
  UnorderedAccess() { Fence(); }
  ~UnorderedAccess() { Fence(); }
#endif
};

template <class Record, class Byte>
std::span<Record> Records(Byte* base, const Section& section) {
  return {reinterpret_cast<Record*>(base + section.offset), section.capacity};
}

}  // namespace gpuguard::log

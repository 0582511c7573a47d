#pragma once

#include <atomic>
#include <cstddef>
#include <span>

#include "log/format.h"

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

// Keeps the accesses to a record's body between those to its sequence number. The other side is
// another process, which ThreadSanitizer cannot see; it refuses to compile fences.
inline void Fence() {
#ifndef __SANITIZE_THREAD__
  std::atomic_thread_fence(std::memory_order_acq_rel);
#endif
}

template <class Record, class Byte>
std::span<Record> Records(Byte* base, const Section& section) {
  return {reinterpret_cast<Record*>(base + section.offset), section.capacity};
}

}  // namespace gpuguard::log

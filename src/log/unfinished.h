#pragma once

#include <span>

#include "log/format.h"
#include "log/shared_memory.h"

namespace gpuguard::log {

// Whether `event` is work that nothing has proved finished. `streams` is the whole table.
inline bool IsUnproved(const Event& event, std::span<const Stream> streams) {
  if (!IsWork(event.op) || (event.flags & kCaptured) != 0) return false;
  if (event.ordinal == 0 || streams.empty()) return (event.flags & kNoSuspect) == 0;
  // Most programs have too few streams to need the division.
  const Stream& stream =
      streams[event.stream < streams.size() ? event.stream : event.stream % streams.size()];
  return Acquire(stream.id) == event.stream && event.ordinal > Acquire(stream.proved);
}

}  // namespace gpuguard::log

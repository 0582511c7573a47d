#include "log/unfinished.h"

namespace gpuguard::log {

bool IsUnproved(const Event& event, std::span<const Stream> streams) {
  if (!IsWork(event.op) || (event.flags & kCaptured) != 0) return false;
  if (event.ordinal == 0 || streams.empty()) return (event.flags & kNoSuspect) == 0;
  const Stream& stream = streams[event.stream % streams.size()];
  return stream.id == event.stream && event.ordinal > stream.proved;
}

}  // namespace gpuguard::log

#include "log/waits.h"

#include <algorithm>

#include "log/reader.h"
#include "log/shared_memory.h"

namespace gpuguard::log {

uint64_t LongestPollingPause(uint64_t limit_ns) {
  return std::max<uint64_t>(limit_ns, 10'000'000'000);
}

bool Wait::GoesOnAt(uint64_t time_ns, uint64_t limit_ns) const {
  constexpr uint64_t kSlackNs = 1'000'000'000;
  const uint64_t silence = time_ns - std::min(time_ns, polled_ns);
  return !polling() ||
         silence <= std::min(4 * longest_pause_ns + kSlackNs, LongestPollingPause(limit_ns));
}

std::span<const Wait> WaitSlots(const Snapshot& log) {
  const std::span<const char> bytes = log.Used<char>(kHangs);
  if (bytes.size() < sizeof(WaitSummary)) return {};
  const std::span<const char> slots = bytes.subspan(sizeof(WaitSummary));
  return {reinterpret_cast<const Wait*>(slots.data()), slots.size() / sizeof(Wait)};
}

Waits ReadWaits(const Snapshot& log) {
  const std::span<const char> bytes = log.Used<char>(kHangs);
  if (bytes.size() < sizeof(WaitSummary)) return {};
  Waits waits{*reinterpret_cast<const WaitSummary*>(bytes.data()), {}};
  for (const Wait& slot : WaitSlots(log)) {
    const uint64_t id = Acquire(slot.id);
    if (id == 0 || id == Wait::kBeingWritten) continue;
    const Wait wait = slot;
    Fence();
    if (Acquire(slot.id) == id) waits.open.push_back(wait);
  }
  std::ranges::sort(waits.open, {}, &Wait::id);
  return waits;
}

}  // namespace gpuguard::log

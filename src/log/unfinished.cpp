#include "log/unfinished.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace gpuguard::log {

bool IsUnproved(const Event& event, std::span<const Stream> streams) {
  if (!IsWork(event.op) || (event.flags & kCaptured) != 0) return false;
  if (event.ordinal == 0 || streams.empty()) return (event.flags & kNoSuspect) == 0;
  const Stream& stream = streams[event.stream % streams.size()];
  return stream.id == event.stream && event.ordinal > stream.proved;
}

UnfinishedWork CollectUnfinished(std::initializer_list<std::span<const Event>> events,
                                 std::span<const Stream> streams, std::optional<Vendor> vendor) {
  uint64_t expected = 0;
  for (const Stream& stream : streams) {
    if (vendor.value_or(stream.vendor) == stream.vendor && stream.submitted > stream.proved) {
      expected += stream.submitted - stream.proved;
    }
  }

  uint64_t found = 0;
  std::map<std::tuple<Ref, Ref, Site, uint32_t, int>, Unfinished> folded;
  for (const auto part : events) {
    for (const Event& event : part) {
      if (event.sequence == 0 || vendor.value_or(event.vendor) != event.vendor) continue;
      if (!IsUnproved(event, streams)) continue;
      found += event.ordinal != 0 ? 1 : 0;
      if ((event.flags & kNoSuspect) != 0) continue;
      Unfinished& same = folded[{event.api, event.kernel, event.site, event.stream, event.status}];
      if (same.count++ == 0 || event.sequence < same.first.sequence) same.first = event;
      same.last_launch = std::max(same.last_launch, event.launch);
    }
  }

  UnfinishedWork work;
  work.lost = expected > found ? expected - found : 0;
  for (const auto& [key, calls] : folded) work.calls.push_back(calls);
  std::ranges::sort(work.calls, {}, [](const Unfinished& call) { return call.first.sequence; });
  return work;
}

}  // namespace gpuguard::log

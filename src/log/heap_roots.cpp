#include "log/heap_roots.h"

#include <algorithm>

#include "log/sections.h"
#include "log/shared_memory.h"
#include "log/unfinished.h"

namespace gpuguard::log {

void FindRoots(std::span<const char> log, const std::function<void(Ref, uint64_t)>& visit) {
  const UnorderedAccess access;
  const auto& header = *reinterpret_cast<const Header*>(log.data());
  const uint64_t now = header.sections[kEvents].used;
  // However much the tables hold on to, they rank behind so many calls: 256 by default.
  const uint64_t newest = header.sections[kEvents].capacity / 192;
  const uint64_t lately = now - std::min(now, newest);
  const auto streams = Records<const Stream>(log.data(), header.sections[kStreams]);
  const auto scan = [&](std::span<const char> bytes, uint64_t sequence) {
    for (const Ref word : std::span(reinterpret_cast<const Ref*>(bytes.data()), bytes.size() / 4)) {
      if (word >= kFirstRef) visit(word, sequence);
    }
  };
  scan(log.first(sizeof header), kAlwaysNeeded);
  for (const SectionType& type : SectionTypes()) {
    if (type.references == References::kNone) continue;
    scan(WrittenPart(log, header, type.id),
         type.references == References::kFindings ? kAlwaysNeeded : lately);
  }
  for (const Event& event : Records<const Event>(log.data(), header.sections[kEvents])) {
    if (event.sequence == 0) continue;
    const bool unfinished = (event.flags & kReturned) == 0 || IsUnproved(event, streams);
    const uint64_t needed = unfinished ? std::max(event.sequence, lately) : event.sequence;
    for (const Ref ref : {event.site.native, event.site.python, event.api, event.kernel}) {
      if (ref >= kFirstRef) visit(ref, needed);
    }
  }
}

}  // namespace gpuguard::log

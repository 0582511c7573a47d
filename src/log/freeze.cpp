#include "log/freeze.h"

#include <algorithm>

#include "log/sections.h"
#include "log/shared_memory.h"

namespace gpuguard::log {
namespace {

// A large log's finished calls would take too much of the host's memory.
uint32_t CopyCalls(std::span<const char> log, const Header& header, Event* to) {
  constexpr uint64_t kNewest = 65536;
  const Section& ring = header.sections[kEvents];
  const auto streams = Records<const Stream>(log.data(), header.sections[kStreams]);
  uint32_t copied = 0;
  uint64_t seen = 0;
  for (const Event& event : Records<const Event>(log.data(), ring)) {
    if (seen == ring.used) break;
    if (event.sequence == 0) continue;
    ++seen;
    if (event.sequence + kNewest > ring.used || (event.flags & kReturned) == 0 ||
        IsUnproved(event, streams)) {
      to[copied++] = event;
    }
  }
  return copied;
}

}  // namespace

void Freeze(const Writer& writer, Parts parts, const Image& image) {
  const UnorderedAccess access;
  const std::span<const char> log = writer.memory();
  image.Put(0, log.first(sizeof(Header)));
  Header& header = image.header();
  for (const SectionType& type : SectionTypes()) {
    if (type.id == kEvents || type.id == kDetails || type.id == kHeap) continue;
    image.Put(header.sections[type.id].offset, WrittenPart(log, header, type.id));
  }
  Section& ring = header.sections[kEvents];
  auto* calls = Records<Event>(image.memory().data(), ring).data();
  ring.capacity = std::max(parts == Parts::kAll ? CopyCalls(log, header, calls) : 0, 1U);
}

Snapshot ReadFrozen(Writer& writer, Parts parts, const Image& image) {
  Snapshot log = Read(image.memory(), parts);
  log.damage.clear();
  log.mapping = image.owner();
  log.heap = writer.heap().view();
  log.details = {writer.Table<char>(kDetails), &writer.header().sections[kDetails].used};
  return log;
}

}  // namespace gpuguard::log

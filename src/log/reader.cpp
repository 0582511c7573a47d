#include "log/reader.h"

#include <algorithm>

#include "base/settings.h"
#include "base/text.h"
#include "log/sections.h"
#include "log/shared_memory.h"

namespace gpuguard::log {
namespace {

// The ring fills from its start, so so many blank slots in a row are its end, or a hole in the
// file.
constexpr size_t kLongestBlank = 65536;

const Header& CheckedHeader(std::span<const char> memory) {
  if (memory.size() < kMagic.size() || !std::ranges::equal(kMagic, memory.first(kMagic.size()))) {
    throw ReadError(kNotALog);
  }
  if (memory.size() < kHeaderSize) throw ReadError("the log is cut short, inside its header");
  const auto& header = *reinterpret_cast<const Header*>(memory.data());
  if (header.version != kVersion) {
    throw ReadError(Cat("the log has format ", header.version,
                        ", and this gpuguard reads formats 1 to ", kVersion,
                        "; use the gpuguard that wrote it, or a newer one"));
  }
  if (header.file_size > kMaxLogSize) {
    throw ReadError(Cat("the log claims to have ", HumanBytes(header.file_size), ", and a log has ",
                        HumanBytes(kMaxLogSize), " at most"));
  }
  return header;
}

void CopyEvents(std::span<const Event> slots, std::vector<Event>& out) {
  size_t blank = 0;
  for (const Event& slot : slots) {
    const uint64_t sequence = Acquire(slot.sequence);
    blank = sequence == 0 ? blank + 1 : 0;
    if (blank == kLongestBlank) return;
    if (sequence == 0) continue;
    const uint16_t flags = Acquire(slot.flags);
    Event event = slot;
    event.flags = flags;
    Fence();
    if (Acquire(slot.sequence) == sequence) out.push_back(event);
  }
}

template <class Record>
std::vector<Record> CopyOf(std::span<const Record> records) {
  return {records.begin(), records.end()};
}

}  // namespace

std::span<const char> BytesOf(std::span<const char> memory, const Section& section,
                              size_t record_size, size_t alignment) {
  if (section.capacity == 0) return {};
  if (section.record_size != record_size || section.offset % alignment != 0 ||
      section.offset > memory.size() ||
      section.capacity > (memory.size() - section.offset) / record_size) {
    throw ReadError("the log is damaged: its table of sections is wrong");
  }
  return memory.subspan(section.offset, section.capacity * record_size);
}

Snapshot Read(std::span<const char> memory, Parts parts) {
  const Header& live = CheckedHeader(memory);
  Snapshot log;
  const uint32_t frozen = Acquire(live.fault.frozen);
  log.memory = memory;
  log.parts = parts;
  log.header = live;
  log.header.fault.frozen = frozen;
  // What the header counts must be there by the time that we look.
  Fence();
  log.damage = MendSections(log.header, memory.size());

  if (parts == Parts::kAll) {
    CopyEvents(log.Table<Event>(kEvents), log.events);
    CopyEvents(log.Table<Event>(kHeld), log.events);
    std::ranges::sort(log.events, {}, &Event::sequence);
    const auto same = [](const Event& a, const Event& b) { return a.sequence == b.sequence; };
    log.events.erase(std::unique(log.events.begin(), log.events.end(), same), log.events.end());
    if (!log.events.empty()) {
      log.header.last_ns =
          std::max(log.header.last_ns,
                   std::min(log.events.back().start_ns, log.header.last_ns + kTimeGrainNs));
    }
    log.streams = CopyOf(log.Table<Stream>(kStreams));
  }
  if (frozen != 0) log.evidence = CopyOf(log.Used<Unfinished>(kEvidence));
  for (const Oom& oom : log.Table<Oom>(kOoms)) {
    if (Acquire(oom.state) != OomState::kEmpty) log.ooms.push_back(oom);
  }
  for (const Misuse& misuse : log.Used<Misuse>(kMisuses)) {
    if (Acquire(misuse.kind) != MisuseKind::kEmpty) log.misuses.push_back(misuse);
  }
  log.violations = CopyOf(log.Used<Violation>(kChecks));
  log.details = {log.Table<char>(kDetails), &live.sections[kDetails].used};
  log.markers = log.Table<char>(kMarkers);
  return log;
}

}  // namespace gpuguard::log

#include "log/reader.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "log/markers.h"
#include "log/shared_memory.h"
#include "log/suspension.h"
#include "support/clock.h"
#include "support/descriptor.h"
#include "support/text.h"

namespace gpuguard::log {
namespace {

constexpr char kNotALog[] = "not a gpuguard log";

const Header& CheckedHeader(std::span<const char> memory) {
  if (memory.size() < kMagic.size() || !std::ranges::equal(kMagic, memory.first(kMagic.size()))) {
    throw ReadError(kNotALog);
  }
  if (memory.size() < kHeaderSize) throw ReadError("the log is cut short, inside its header");
  const auto& header = *reinterpret_cast<const Header*>(memory.data());
  if (header.version != kVersion) {
    throw ReadError(Cat("the log has format ", header.version, ", and this gpuguard reads format ",
                        kVersion, "; use the gpuguard that wrote it, or a newer one"));
  }
  if (header.file_size > memory.size()) {
    throw ReadError(
        Cat("the log is cut short: ", memory.size(), " of ", header.file_size, " bytes"));
  }
  return header;
}

template <class Record>
std::span<const Record> Checked(std::span<const char> memory, const Section& section) {
  const auto bytes = BytesOf(memory, section, sizeof(Record), alignof(Record));
  return {reinterpret_cast<const Record*>(bytes.data()), bytes.size() / sizeof(Record)};
}

template <class Record>
std::span<const Record> Used(std::span<const char> memory, const Section& section) {
  const auto table = Checked<Record>(memory, section);
  return table.first(std::min<uint64_t>(Acquire(section.used), table.size()));
}

void CopyEvents(std::span<const Event> slots, std::vector<Event>& out) {
  for (const Event& slot : slots) {
    const uint64_t sequence = Acquire(slot.sequence);
    if (sequence == 0) continue;
    const uint16_t flags = Acquire(slot.flags);
    Event event = slot;
    event.flags = flags;
    Fence();
    if (Acquire(slot.sequence) == sequence) out.push_back(event);
  }
}

}  // namespace

std::span<const char> BytesOf(std::span<const char> memory, const Section& section,
                              size_t record_size, size_t alignment) {
  if (section.record_size < record_size && section.record_size <= 1) return {};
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
  log.header = live;
  log.header.fault.frozen = frozen;

  if (parts == Parts::kAll) {
    CopyEvents(Checked<Event>(memory, live.sections[kEvents]), log.events);
    CopyEvents(Checked<Event>(memory, live.sections[kHeld]), log.events);
    std::ranges::sort(log.events, {}, &Event::sequence);
    const auto same = [](const Event& a, const Event& b) { return a.sequence == b.sequence; };
    log.events.erase(std::unique(log.events.begin(), log.events.end(), same), log.events.end());
    const auto streams = Checked<Stream>(memory, live.sections[kStreams]);
    log.streams.assign(streams.begin(), streams.end());
  }
  if (frozen != 0) {
    const auto evidence = Used<Unfinished>(memory, live.sections[kEvidence]);
    log.evidence.assign(evidence.begin(), evidence.end());
  }
  for (const Oom& oom : Checked<Oom>(memory, live.sections[kOoms])) {
    if (Acquire(oom.state) != OomState::kEmpty) log.ooms.push_back(oom);
  }
  log.details = {log.Table<char>(kDetails), &live.sections[kDetails].used};
  if (live.sections[kMarkers].offset % alignof(uint32_t) == 0) {
    log.markers = log.Table<char>(kMarkers);
  }
  // Last, so that it holds everything that the records above refer to.
  const auto heap = Used<char>(memory, live.sections[kHeap]);
  log.heap = HeapView({heap.data(), heap.size()});
  return log;
}

Snapshot ReadFile(const std::string& path, Parts parts) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) throw ReadError(ErrorText(errno));
  if (!S_ISREG(status.st_mode)) throw ReadError(Cat(kNotALog, ": not a regular file"));
  if (status.st_size == 0) throw ReadError(Cat(kNotALog, ": the file is empty"));

  // The writer holds an exclusive lock for as long as it lives. Ask first: a process that ends
  // between the two steps must not look as if it had vanished.
  const bool running = flock(file.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  const size_t size = status.st_size;
  void* memory = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) throw ReadError(ErrorText(errno));
  std::shared_ptr<const void> mapping(memory, [size](void* at) { munmap(at, size); });

  const uint64_t now = Now(CLOCK_REALTIME);
  Snapshot log = Read({static_cast<const char*>(memory), size}, parts);
  log.read_ns = now;
  log.path = path;
  log.running = running && log.header.exited == 0;
  log.suspended = log.running && IsSuspended(log.header.pid, path);
  log.mapping = std::move(mapping);
  if (log.header.markers_setting != kNone && !log.markers.empty()) {
    log.marker_file = MapMarkerFile(log.header, status.st_uid);
    if (log.marker_file) log.markers = {log.marker_file.get(), log.markers.size()};
    if (log.marker_file && !running) SettleMarkers(log.header, path);
  }
  return log;
}

}  // namespace gpuguard::log

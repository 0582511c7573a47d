#include "log/reader.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/text.h"
#include "log/copies.h"
#include "log/damage.h"
#include "log/file_id.h"
#include "log/identity.h"
#include "log/markers.h"
#include "log/sections.h"
#include "log/shared_memory.h"
#include "log/space.h"
#include "log/suspension.h"
#include "log/writer.h"

namespace gpuguard::log {
namespace {

constexpr char kNotALog[] = "not a gpuguard log";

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
    throw ReadError(Cat("the log has format ", header.version, ", and this gpuguard reads format ",
                        kVersion, "; use the gpuguard that wrote it, or a newer one"));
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

void RequireContent(const struct stat& status) {
  if (!S_ISREG(status.st_mode)) throw ReadError(Cat(kNotALog, ": not a regular file"));
  if (status.st_size == 0) throw ReadError(Cat(kNotALog, ": the file is empty"));
  if (static_cast<uint64_t>(status.st_size) > kMaxLogSize) {
    throw ReadError(Cat(kNotALog, ": it has ", HumanBytes(status.st_size), ", and a log ",
                        HumanBytes(kMaxLogSize), " at most"));
  }
}

void FindMarkers(Snapshot& log, unsigned owner) {
  log.marker_file = MapMarkerFile(log.header, owner);
  if (log.marker_file) {
    log.markers = {log.marker_file.get(), log.markers.size()};
  } else if (std::ranges::all_of(log.markers, [](char byte) { return byte == 0; })) {
    // Taken at its word, this would say that no marked work had even begun.
    log.markers = {};
    if (log.header.exited == 0 && log.header.fault.frozen == 0 &&
        std::ranges::any_of(log.streams, &Stream::marked)) {
      log.remarks.emplace_back(
          "the markers are not in this file; gpuguard report on the process's own machine puts "
          "them there");
    }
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
  // Last, so that it holds everything that the records above refer to.
  log.header.sections[kHeap].used =
      std::max<uint64_t>(Acquire(live.sections[kHeap].used), log.header.heap_seal.size);
  const auto heap = log.Used<char>(kHeap);
  log.heap = HeapView({heap.data(), heap.size()});
  return log;
}

Snapshot Salvage(std::span<const char> memory, Parts parts, bool running) {
  Snapshot log = Read(memory, parts);
  log.running = running && log.header.exited == 0;
  log.heap.set_reach(Reach::kNoFiles);
  const uint64_t size = log.header.file_size;
  if (memory.size() < size && log.damage.empty()) {
    log.remarks.push_back(Cat("the log is cut short: ", memory.size(), " of ", size,
                              " bytes. Only unused space is lost"));
  } else if (memory.size() > size) {
    log.damage.push_back(Cat("the log has grown by ", Count(memory.size() - size, "byte"),
                             " since it was written, as when a file is sent as text"));
  }
  FindDamage(log);
  CountExecAsExit(log);
  return log;
}

Snapshot ReadFile(const std::string& path, Parts parts) {
  // Merely opening a device or a FIFO has effects, so look first.
  struct stat status {};
  if (stat(path.c_str(), &status) == 0) RequireContent(status);
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!file || fstat(file.get(), &status) != 0) throw ReadError(ErrorText(errno));
  RequireContent(status);

  // The writer holds an exclusive lock for as long as it lives. Ask first: a process that ends
  // between the two steps must not look as if it had vanished.
  const bool running = flock(file.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  const size_t size = status.st_size;
  void* memory = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) throw ReadError(ErrorText(errno));
  std::shared_ptr<const void> mapping(memory, [size](void* at) { munmap(at, size); });
  if (!running && BytesOnDisk(status) < size) {
    CoverHoles(file.get(), {static_cast<char*>(memory), size});
  }

  const uint64_t now = Now(CLOCK_REALTIME);
  Snapshot log = Salvage({static_cast<const char*>(memory), size}, parts, running);
  log.read_ns = now;
  log.path = path;
  log.suspended = log.running && IsSuspended(log.header.pid, path);
  log.mapping = std::move(mapping);
  const bool own = log.header.file_id != 0 && log.header.file_id == FileIdOf(file.get());
  log.heap.set_reach(own ? Reach::kSources : Reach::kBinaries);
  if (!own) RecogniseCopyOfLiveLog(log);
  if (log.header.markers_setting != kNone && !log.markers.empty()) {
    FindMarkers(log, status.st_uid);
    if (log.marker_file && !running && own) SettleMarkers(log.header, path);
  }
  return log;
}

}  // namespace gpuguard::log

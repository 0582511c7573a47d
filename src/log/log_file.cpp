// Reads logs from outside. The preload has none of this.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/settings.h"
#include "base/text.h"
#include "log/copies.h"
#include "log/damage.h"
#include "log/file_id.h"
#include "log/format1.h"
#include "log/identity.h"
#include "log/markers.h"
#include "log/reader.h"
#include "log/sections.h"
#include "log/shared_memory.h"
#include "log/space.h"
#include "log/suspension.h"

namespace gpuguard::log {
namespace {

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

// Nothing for a log that can be read as it is, or not at all.
std::optional<Image> Convert(std::span<const char> memory) {
  const auto* header = reinterpret_cast<const Header*>(memory.data());
  if (memory.size() < offsetof(Header, exited) || header->magic != kMagic) return std::nullopt;
  if (header->version == 1) return MigrateFormat1(memory);
  if (memory.size() < kHeaderSize || !HasGrownRecords(*header)) return std::nullopt;
  return WithKnownFields(memory);
}

}  // namespace

Snapshot Salvage(std::span<const char> memory, Parts parts, bool running) {
  const std::optional<Image> image = Convert(memory);
  if (image) memory = image->memory();
  Snapshot log = Read(memory, parts);
  if (image) {
    log.converted = true;
    log.mapping = image->owner();
    log.damage = image->damage;
  }
  log.running = running && log.header.exited == 0;
  const uint64_t size = log.header.file_size;
  if (memory.size() < size && log.damage.empty()) {
    log.remarks.push_back(Cat("the log is cut short: ", memory.size(), " of ", size,
                              " bytes. Only unused space is lost"));
  } else if (memory.size() > size) {
    log.damage.push_back(HasGrownBy(memory.size() - size));
  }
  FindDamage(log);
  log.heap.set_reach(Reach::kNoFiles);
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
  if (log.mapping == nullptr) log.mapping = std::move(mapping);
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

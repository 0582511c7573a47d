#include "log/identity.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/descriptor.h"
#include "base/text.h"
#include "log/records.h"
#include "log/secrets.h"

namespace gpuguard::log {
namespace {

constexpr size_t kLongestName = 1024;

}  // namespace

State StateOf(const Snapshot& log) {
  if (log.running) return State::kRunning;
  if (log.header.exited != 0) return State::kExited;
  return log.header.origin.copy == Copy::kInterim ? State::kUnknown : State::kVanished;
}

void CountExecAsExit(Snapshot& log) {
  Header& header = log.header;
  if (header.execs != 0 && !log.running && header.origin.copy != Copy::kInterim) header.exited = 1;
}

std::string_view NameOf(State state) {
  constexpr std::array<std::string_view, 4> kNames = {"running", "exited", "vanished", "unknown"};
  return kNames.at(static_cast<size_t>(state));
}

std::string NameStem(std::string host, int32_t pid) {
  std::ranges::replace(host, '/', '_');
  return Cat(host, '-', pid, '-');
}

std::string CommandOf(const Snapshot& log) {
  return RedactCommand(log.heap.Text(log.header.command));
}

Identity IdentityOf(const Snapshot& log) {
  const Header& header = log.header;
  const Origin& origin = header.origin;
  const auto text = [&log](Ref ref) { return Shorten(log.heap.Text(ref), kLongestName); };
  return {.path = log.path,
          .host = text(header.host),
          .boot = text(origin.boot),
          .command = CommandOf(log),
          .launcher = text(origin.launcher),
          .job = text(origin.job),
          .live_path = log.heap.Text(origin.live_path),
          .pid = header.pid,
          .parent_pid = header.parent_pid,
          .process_group = header.process_group,
          .rank = header.rank,
          .node_rank = static_cast<int32_t>(header.node_rank - 1),
          .local_rank = static_cast<int32_t>(header.local_rank - 1),
          .world_size = origin.world_size,
          .restarts = origin.restarts,
          .loaded_ns = header.loaded_ns,
          .start_ns = header.start_ns,
          .last_ns = header.last_ns,
          .state = StateOf(log),
          .copy = origin.copy,
          .exit_status = header.exited != 0 && origin.has_exit_status != 0
                             ? std::optional<int>(origin.exit_status)
                             : std::nullopt,
          .replaced = header.exited != 0 && header.execs != 0 && origin.has_exit_status == 0};
}

std::string GpuUuid(const Event& event, const Snapshot& log) {
  const auto& uuids = log.header.gpu_uuids[event.vendor == Vendor::kHip ? 1 : 0];
  const bool listed = event.device >= 0 && event.device < std::ssize(uuids);
  return listed ? log.heap.Text(uuids[event.device]) : "";
}

std::optional<Glance> GlanceAt(const std::string& path) {
  // Merely opening a device or a FIFO has effects.
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!file) return std::nullopt;
  Snapshot log;
  Header& header = log.header;
  const auto read_header = [&] {
    return pread(file.get(), &header, sizeof header, 0) == sizeof header &&
           header.magic == kMagic && header.version == kVersion;
  };
  // A writer takes its lock before it writes the magic, and would fail to while we held ours.
  if (!read_header()) return std::nullopt;
  Glance glance;
  glance.unlocked = flock(file.get(), LOCK_SH | LOCK_NB) == 0;
  glance.locked = !glance.unlocked && errno == EWOULDBLOCK;
  // Again, since a process that has just ended must not look as if it had vanished.
  if (!read_header()) return std::nullopt;

  log.heap = FirstNames(file.get(), header, 0);
  log.path = path;
  log.running = glance.locked && header.exited == 0;
  CountExecAsExit(log);
  glance.identity = IdentityOf(log);
  return glance;
}

}  // namespace gpuguard::log

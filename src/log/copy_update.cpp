// What the command does with copies. It reads log files, which the preload cannot.
#include <unistd.h>

#include "log/copies.h"
#include "log/shared_memory.h"

namespace gpuguard::log {

void RecogniseCopyOfLiveLog(Snapshot& log) {
  Header& header = log.header;
  if (StateOf(log) != State::kVanished || header.origin.copy != Copy::kOriginal) return;
  const auto original = GlanceAtOriginal(log.heap.Text(header.first_path), IdentityOf(log));
  if (!original || (original->identity.state == State::kVanished &&
                    original->identity.last_ns <= header.last_ns)) {
    return;
  }
  header.origin.copy = Copy::kInterim;
  header.origin.live_path = header.first_path;
}

std::optional<Copy> UpdateCopy(const std::string& path, const std::string& live_path,
                               uint8_t end_signal) {
  // The first reading moves a dead process's markers in.
  ReadFile(live_path, Parts::kWithoutEvents);
  const Snapshot log = ReadFile(live_path, Parts::kWithoutEvents);
  const bool own = log.heap.reach() == Reach::kSources;
  if (log.running) {
    if (WriteCopy(path, log.memory, {Copy::kInterim, own, end_signal}) != 0) return std::nullopt;
    // If it has exited meanwhile, we may just have replaced its own last copy.
    const auto& now = *reinterpret_cast<const Header*>(log.memory.data());
    if (Acquire(now.exited) == 0) return Copy::kInterim;
  }
  if (WriteCopy(path, log.memory, {Copy::kFinal, own}) != 0) return std::nullopt;
  return Copy::kFinal;
}

Identity Freshest(Identity log) {
  const std::optional<Glance> original = OriginalOf(log);
  if (!original) return log;
  if (!original->unlocked || OwnerOfFile(log.path) != geteuid()) return original->identity;
  try {
    if (!UpdateCopy(log.path, original->identity.path)) return original->identity;
  } catch (const ReadError&) {
    return log;
  }
  const std::optional<Glance> fresh = GlanceAt(log.path);
  return fresh ? fresh->identity : original->identity;
}

Identity IdentifyEarlierFormat(const std::string& path) {
  Identity log = IdentityOf(ReadFile(path, Parts::kWithoutEvents));
  if (log.state != State::kUnknown || !MayBeOriginalOf(log.live_path, log)) return log;
  try {
    const Identity live = IdentityOf(ReadFile(log.live_path, Parts::kWithoutEvents));
    return IsOriginalOf(live, log) ? live : log;
  } catch (const ReadError&) {
    return log;
  }
}

}  // namespace gpuguard::log

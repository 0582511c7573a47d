#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "log/format.h"

// The section kHangs: what each thread is waiting for. It is one WaitSummary and then Wait slots.
namespace gpuguard::log {

struct Snapshot;

struct WaitSummary {
  uint64_t limit_ns = 0;    // GPUGUARD_HANG, or 0 while there is no watchdog.
  uint64_t checked_ns = 0;  // When the watchdog last saw a wait.
  uint64_t folded = 0;      // Repeated calls of polling loops, which were kept out of the ring.
  uint64_t outlasted = 0;   // Hangs that were reported, and then ended.
};

// A call that has not returned, or a polling loop since it last made progress.
struct Wait {
  static constexpr uint64_t kBeingWritten = UINT64_MAX;

  uint64_t id = 0;  // Higher for a later wait. Zero in an empty slot.
  uint64_t since_ns = 0;
  uint64_t watched_ns = 0;  // As the watchdog counts it, which leaves out any suspension.

  // For loops only.
  uint64_t polls = 0;
  uint64_t polled_ns = 0;
  uint64_t watched_at_poll_ns = 0;
  uint64_t longest_pause_ns = 0;

  Event call;

  bool open() const { return id != 0 && id != kBeingWritten; }
  bool polling() const { return polls != 0; }
  // A loop counts only up to its newest poll, since the program may have been idle from then on.
  uint64_t Watched() const { return polling() ? watched_at_poll_ns : watched_ns; }
  // False for a loop that has been silent for much longer than is its habit.
  bool GoesOnAt(uint64_t time_ns, uint64_t limit_ns) const;
};

static_assert(sizeof(WaitSummary) == 32 && sizeof(Wait) == 184);

// What counts as a hang in a process that has no GPUGUARD_HANG.
inline constexpr uint64_t kDefaultHangNs = 2'000'000'000;

// Queries that lie further apart are not a loop.
uint64_t LongestPollingPause(uint64_t limit_ns);

struct Waits {
  WaitSummary summary;
  std::vector<Wait> open;  // Oldest first.
};

// In place: those that have ever been used.
std::span<const Wait> WaitSlots(const Snapshot& log);
// As they stand now, which for a live process is later than `log`.
Waits ReadWaits(const Snapshot& log);

}  // namespace gpuguard::log

#pragma once

#include "log/format.h"

// Errors that show far from their cause, or not at all. They lie in the section kMisuses.
namespace gpuguard::log {

enum class MisuseKind : uint32_t {
  kEmpty,
  kStaleError,
  kFailedLaunch,
  kSpoiledCapture,
  kForkAfterInit,
};

// What became of a failed launch's error.
enum class Fate : uint32_t {
  kUnread,
  kReturned,     // By the driver, which has no last error to watch.
  kOverwritten,  // It had left the last error when `reader` returned.
  kRead,
};

// Repeats are folded into the first.
struct Misuse {
  MisuseKind kind = MisuseKind::kEmpty;  // Set last.
  uint32_t certain = 1;
  Fate fate = Fate::kUnread;
  int32_t initialiser_pid = 0;
  uint64_t count = 0;
  uint64_t ignored = 0;  // The failed launches that the program went on from.

  // An event that is absent has no `api`.
  Event cause;    // The call that left the error, failed, spoiled the capture or initialised.
  Event reader;   // The call where it showed.
  Event context;  // The call that a stale error seems to come from, or the capture's beginning.
};

static_assert(sizeof(Misuse) == 416);

}  // namespace gpuguard::log

#pragma once

#include <optional>
#include <vector>

#include "analysis/diagnose/findings.h"
#include "analysis/diagnose/hints.h"
#include "log/reader.h"

namespace gpuguard::diagnose {

struct InFlight {
  std::vector<Suspect> suspects;  // Oldest first, with their hints, and not yet ranked.
  uint64_t lost = 0;              // Counted by a stream, but no longer among the events.
};

// Markers are written only up to the first fault. After it, they cannot show that work has not
// begun.
enum class Markers { kCurrent, kStale };

// The work that may be running, by the program's own proofs and by the markers; graphs are opened
// up and repeats folded. With a `reporter`, only its vendor's. A log that was read without its
// events is read in place, and must stand still.
InFlight FindInFlight(const log::Snapshot& log, const log::Event* reporter = nullptr,
                      const HostMemory& host = {}, Markers markers = Markers::kCurrent);

}  // namespace gpuguard::diagnose

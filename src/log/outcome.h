#pragma once

#include <cstdint>

#include "log/identity.h"

namespace gpuguard::log {

// The least grave comes first.
enum class Severity {
  kClean,
  kSurvived,    // It exited with 0 after an allocation failure or a misleading error.
  kEndedBadly,  // By a signal or with an error status, with nothing amiss on the GPU.
  kUnfinished,  // It hung, or was killed with work in flight.
  kError,       // An allocation failure or a misleading error.
  kFault,       // Or a finding of the checks.
};

// The gravest thing that happened to a process.
struct Outcome {
  Severity severity = Severity::kClean;
  uint64_t time_ns = 0;
  int error = 0;
  uint64_t place = 0;  // A hash of the call site and the kernels, the same in every run.
};

// Enough to tell a failure from its repeats, with no diagnosis. This runs in the host, so like
// GlanceAt it maps nothing.
Outcome OutcomeOf(const Identity& log);

}  // namespace gpuguard::log

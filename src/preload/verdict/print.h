#pragma once

#include "analysis/diagnose/findings.h"
#include "preload/record/session.h"

namespace gpuguard::preload {

// Brings the log folder up to date, and prints the finding that `diagnose` makes of the log.
void PrintVerdict(Session& session, ThreadState& thread,
                  const std::function<diagnose::Finding(const log::Snapshot&)>& diagnose,
                  log::Parts parts = log::Parts::kWithoutEvents);

}  // namespace gpuguard::preload

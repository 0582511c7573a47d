#pragma once

#include "analysis/diagnose/findings.h"
#include "analysis/render/sites.h"
#include "gpuguard/gpuguard.h"
#include "preload/record/session.h"

namespace gpuguard::preload {

// Brings the log folder up to date, and makes known the finding that `diagnose` makes of the log:
// on stderr, in the text of its error, and to the program's callbacks.
void PrintVerdict(Session& session, ThreadState& thread,
                  const std::function<diagnose::Finding(const log::Snapshot&)>& diagnose,
                  log::Parts parts = log::Parts::kWithoutEvents);

// As the public header gives it, for FreeFindings.
gpuguard_finding* PublicFinding(const diagnose::Finding& finding, const log::Snapshot& log,
                                render::SiteNamer& namer);

}  // namespace gpuguard::preload

#pragma once

#include "gpuguard/gpuguard.h"
#include "preload/record/session.h"

namespace gpuguard::preload {

// The process's findings so far, as the public header gives them.
gpuguard_finding* ListFindings(Session& session, ThreadState& thread);
void FreeFindings(gpuguard_finding* first) noexcept;

}  // namespace gpuguard::preload

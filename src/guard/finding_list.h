#pragma once

#include "gpuguard/gpuguard.h"
#include "guard/session.h"

namespace gpuguard::guard {

// The process's findings so far, as the public header gives them.
gpuguard_finding* ListFindings(Session& session, ThreadState& thread);
void FreeFindings(gpuguard_finding* first) noexcept;

}  // namespace gpuguard::guard

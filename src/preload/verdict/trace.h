#pragma once

#include <string>

#include "preload/record/session.h"

namespace gpuguard::preload {

// The one line of the event's site that a user cares about most.
const std::string& SiteText(Session& session, ThreadState& thread, const log::Event& event);

// GPUGUARD_TRACE: prints `thread.event`.
void Trace(Session& session, ThreadState& thread);

}  // namespace gpuguard::preload

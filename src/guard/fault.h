#pragma once

#include "guard/session.h"

namespace gpuguard::guard {

// `messenger` returned a sticky error. The first one gets the verdict; the rest are its echoes.
void OnFault(Session& session, ThreadState& thread, const log::Event& messenger);

}  // namespace gpuguard::guard

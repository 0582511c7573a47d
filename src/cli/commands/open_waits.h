#pragma once

#include <vector>

#include "log/identity.h"

namespace gpuguard::cli {

// A live process may be in a wait that is too short to judge so far. This returns once each wait
// that is open now has ended or has become a hang, or after a few seconds. It skips unreadable
// logs.
void WatchOpenWaits(const std::vector<log::Identity>& logs);

}  // namespace gpuguard::cli

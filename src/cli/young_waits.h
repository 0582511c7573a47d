#pragma once

#include <vector>

#include "log/identity.h"

namespace gpuguard::cli {

// A live process may be in a wait that is too young to judge. This returns once each wait that is
// open now has ended or has become a hang, or after a few seconds. It skips unreadable logs.
void WatchYoungWaits(const std::vector<log::Identity>& logs);

}  // namespace gpuguard::cli

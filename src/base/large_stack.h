#pragma once

#include <functional>

namespace gpuguard {

// libdw and the demangler need far more stack than a host's thread may have left. An exception
// from `work` comes out of this call.
void RunOnLargeStack(const std::function<void()>& work);

}  // namespace gpuguard

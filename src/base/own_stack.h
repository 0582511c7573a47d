#pragma once

#include <cstddef>
#include <functional>

namespace gpuguard {

// Runs `work` on this thread, on a fresh stack of at least `size` bytes. An exception from `work`
// comes out of this call.
void RunOnOwnStack(size_t size, const std::function<void()>& work);

}  // namespace gpuguard

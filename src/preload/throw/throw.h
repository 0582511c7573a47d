#pragma once

#include "gpuguard/gpuguard.h"
#include "preload/throw/catcher.h"

namespace gpuguard::unwind {

// Throws gpuguard::OutOfMemory through the host's own C++ runtime. No frame of ours between here
// and the host may have a cleanup or be noexcept: that would run our private unwinder on the
// host's exception.
[[noreturn]] void ThrowOutOfMemory(const Catcher& catcher, const AllocationFailure& failure,
                                   const char* message);

}  // namespace gpuguard::unwind

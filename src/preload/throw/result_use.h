#pragma once

#include <span>

#include "preload/throw/frames.h"

namespace gpuguard::unwind {

// Whether the result of the call that `frames[0]` is making is overwritten unread on every path,
// through any functions that only return it. False in doubt.
bool DiscardsResult(std::span<const Frame> frames);

}  // namespace gpuguard::unwind

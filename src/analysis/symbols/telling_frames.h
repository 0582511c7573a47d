#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/frames.h"

namespace gpuguard::symbols {

// Up to `limit` frames that explain a call, innermost first as `stack` is. The model's line comes
// before all others, wherever it is installed, and then the user's own. Frameworks, wrappers and
// whatever started the user's code are left out, unless there is nothing else.
std::vector<PythonFrame> TellingFrames(std::span<const PythonFrame> stack, size_t limit);

}  // namespace gpuguard::symbols

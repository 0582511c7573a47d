#pragma once

namespace gpuguard {

// Whether hardware has shown what a CUfunction looks like inside, in the driver that gives this
// answer to cuDriverGetVersion. So far that is branch 580 alone.
constexpr bool KnowsFunctionLayout(int driver_version) { return driver_version == 13000; }

}  // namespace gpuguard

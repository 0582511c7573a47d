#pragma once

namespace gpuguard {

// The preload reads the frames of CPython 3.x, for these minor versions and those between.
inline constexpr int kOldestPython = 9;
inline constexpr int kNewestPython = 15;

}  // namespace gpuguard

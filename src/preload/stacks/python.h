#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/frames.h"

// A thread reads its own Python frames: no GIL, no Python.h, no link to libpython.
namespace gpuguard::stacks {

// Stands for the calling thread's Python stack: equal values mean equal files, functions and lines.
// 0 if the thread has no Python frames. Cheap enough for every call.
// With `frames`, only for that many of the innermost.
uint64_t PythonFingerprint(size_t frames = SIZE_MAX) noexcept;

// The calling thread's innermost `limit` frames, innermost first.
std::vector<PythonFrame> PythonStack(size_t limit);

// The version of an interpreter that is in this process but cannot be read, or an empty string.
std::string UnsupportedPython();

}  // namespace gpuguard::stacks

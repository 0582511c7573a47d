#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/frames.h"
#include "preload/stacks/python_layout.h"

// A thread reads its own Python frames: no GIL, no Python.h, no link to libpython.
namespace gpuguard::stacks {

// Stands for the calling thread's Python stack: equal values mean equal files, functions and lines.
// 0 if the thread has no Python frames. Cheap enough for every call.
// With `frames`, only for that many of the innermost. `modules` is set to stand for the PyTorch
// modules that are being called, by their addresses, and for the outermost one's callers; or to 0.
uint64_t PythonFingerprint(size_t frames = SIZE_MAX, uint64_t* modules = nullptr) noexcept;

// The calling thread's innermost `limit` frames, innermost first.
std::vector<PythonFrame> PythonStack(size_t limit);

// The objects that a frame leads to. Other threads may change them, so read them by a PythonHeap.
struct PythonScope {
  PythonPointer file;
  PythonPointer globals;
  PythonPointer first_argument;  // Null if it has none.
  bool calls_module;             // It is torch.nn.Module's __call__.
};
// Those of the calling thread, innermost first.
std::vector<PythonScope> PythonScopes();
// The first argument of the frame that has `depth` others outside it, or null. If it is of
// `cell_type`, what it holds.
PythonPointer FirstArgumentAt(size_t depth, PythonPointer cell_type);

// The version of an interpreter that is in this process but cannot be read, or an empty string.
std::string UnsupportedPython();

}  // namespace gpuguard::stacks

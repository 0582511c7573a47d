#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>

#include "preload/stacks/python_layout.h"

namespace gpuguard::stacks {

// The CPython in this process. Never destroyed.
struct PythonInterpreter {
  std::string version;
  const PythonLayout* layout = nullptr;  // Null if it cannot be read; then nothing below is set.
  PythonPointer code_type = nullptr;
  PythonPointer (*this_thread_state)() = nullptr;
  int (*is_finalizing)() = nullptr;

  // Goes up when a code object at this address dies, so that the pair names one code object for
  // good. Nothing that can be read cheaply does: a successor gets the same address at once, often
  // for its strings and line table too, and co_version (3.12) starts again with each interpreter.
  static std::atomic<uint32_t>& Generation(PythonPointer code) {
    static constinit std::array<std::atomic<uint32_t>, 8192> generations = {};
    return generations[(reinterpret_cast<uintptr_t>(code) >> 4) % generations.size()];
  }
};

// Null while there is none. Looks again whenever a library has been loaded.
const PythonInterpreter* FindPython();

}  // namespace gpuguard::stacks

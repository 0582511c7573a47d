#pragma once

#include <cstdint>
#include <string>

#include "preload/stacks/python_layout.h"

namespace gpuguard::stacks {

// A type's tp_hash.
using PythonHash = int64_t (*)(PythonPointer object);

// The CPython in this process. Never destroyed.
struct PythonInterpreter {
  std::string version;
  const PythonLayout* layout = nullptr;  // Null if it cannot be read; then nothing below is set.
  PythonPointer code_type = nullptr;
  int64_t code_flags = 0;  // Offsets, as in the layout.
  int64_t code_arguments = 0;
  PythonPointer (*this_thread_state)() = nullptr;
  int (*is_finalizing)() = nullptr;
  PythonHash hash_text = nullptr;
  PythonHash hash_bytes = nullptr;
};

// Null while there is none. Looks again whenever a library has been loaded.
const PythonInterpreter* FindPython();

}  // namespace gpuguard::stacks

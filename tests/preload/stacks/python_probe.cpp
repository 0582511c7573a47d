// The Python stack reader behind a C interface, for ctypes.
#include <string>

#include "base/text.h"
#include "preload/stacks/python.h"

namespace stacks = gpuguard::stacks;

// The fingerprint, then "file|function|line" for each frame, one a line.
extern "C" const char* Describe(int limit) {
  // Registering a destructor would wait for any dlopen.
  thread_local std::string& text = *new std::string;
  text = gpuguard::Cat(stacks::PythonFingerprint());
  for (const gpuguard::PythonFrame& frame : stacks::PythonStack(limit)) {
    text += gpuguard::Cat('\n', frame.file, '|', frame.function, '|', frame.line);
  }
  return text.c_str();
}

extern "C" const char* Unsupported() {
  thread_local std::string text;
  text = stacks::UnsupportedPython();
  return text.c_str();
}

// Goes on through the interpreter's shutdown, as a daemon thread in a long GPU call does.
extern "C" void DescribeForEver() {
  while (true) Describe(100);
}

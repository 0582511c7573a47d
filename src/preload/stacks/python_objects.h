#pragma once

#include <cstdint>
#include <string>

#include "preload/stacks/python_layout.h"

// Decodes CPython's immutable objects.
namespace gpuguard::stacks {

inline constexpr uint64_t kLongestPythonText = 4096;  // In characters; the rest is left out.

// A str as UTF-8. Bytes that Python escaped as surrogates come back as they were.
std::string PythonText(const PythonLayout& layout, PythonPointer text);

// The line of the instruction `offset` bytes into a code object's bytecode, or 0 if it has none.
uint32_t PythonLine(const PythonLayout& layout, PythonPointer code, int64_t offset);

}  // namespace gpuguard::stacks

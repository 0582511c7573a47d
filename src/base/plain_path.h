#pragma once

#include <string>

namespace gpuguard {

// Whether a path that a stranger chose exists and is harmless to open: absolute, and on no file
// system where looking a name up or reading a file does something.
bool IsPlainPath(const std::string& path);

}  // namespace gpuguard

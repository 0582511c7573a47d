#pragma once

#include <string>

// Where the rest of gpuguard is, seen from the command: in a build folder, after `meson install` or
// in a Python package. Each function throws std::runtime_error if its file is missing.
namespace gpuguard::cli {

std::string LibraryFile();
// What to put in LD_PRELOAD: that file, or a link to it if the variable cannot hold its path.
std::string PreloadPath();
// The folder that holds gpuguard/gpuguard.h.
std::string IncludePath();
// The folder that holds the CMake package.
std::string CmakePath();
// What nvcc or a host compiler needs to link the relink archive.
std::string RelinkFlags();

// The present LD_PRELOAD with our library in it once, or not at all.
std::string PreloadList(bool with_ours = true);

}  // namespace gpuguard::cli

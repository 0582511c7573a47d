#pragma once

#include <optional>
#include <string>

#include "base/elf_file.h"

// Finds debug information on this machine, where GDB looks for it. `root` is /usr/lib/debug.
namespace gpuguard::symbols {

// The file with the debug information of `file`: its own `path`, a separate file, or nothing.
std::optional<std::string> FindDebugFile(const ElfFile& file, const std::string& path,
                                         const std::string& root);

// The file to which dwz has moved a part of a debug file; `link` is its .gnu_debugaltlink.
std::optional<std::string> FindSharedDebugFile(const std::string& link, const std::string& path,
                                               const std::string& root);

}  // namespace gpuguard::symbols

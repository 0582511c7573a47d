#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gpuguard {

// One line of /proc/self/maps.
struct Mapping {
  uintptr_t begin = 0;
  uintptr_t end = 0;
  bool readable = false;
  bool executable = false;
  std::string path;  // Empty unless a file is mapped. The kernel may have added " (deleted)".
};

// In order of address. Empty without /proc, or without a descriptor to spare.
std::vector<Mapping> ReadMappings();

}  // namespace gpuguard

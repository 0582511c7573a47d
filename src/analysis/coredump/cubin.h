#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/coredump/elf_image.h"
#include "log/dump.h"

namespace gpuguard::coredump {

struct Location {
  std::string
      owner;  // Mangled: the function that has this section, with the callees that are in it.
  bool is_kernel = false;
  uint64_t offset = 0;
  std::vector<log::KernelFrame> site;  // Never empty.
};

// In a module as the driver has relocated it. Nothing if its code does not hold `pc`.
std::optional<Location> Locate(uint64_t pc, const ElfImage& cubin);

}  // namespace gpuguard::coredump

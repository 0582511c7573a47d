#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tests/sim/hsa/metadata.h"
#include "tests/sim/model/memory.h"

namespace gpuguard::sim::hsa {

// An AMDGPU ELF file, laid out as it would be on a GPU. Its instructions are never run.
struct CodeObject {
  std::vector<uint8_t> image;
  std::map<std::string, Range> symbols;  // Offsets in the image.
  KernelParameters kernels;
};

// Empty if `file` is not a code object.
std::optional<CodeObject> ReadCodeObject(std::span<const uint8_t> file);

}  // namespace gpuguard::sim::hsa

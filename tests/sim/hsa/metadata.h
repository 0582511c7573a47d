#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tests/sim/model/kernel.h"

namespace gpuguard::sim::hsa {

// The declared parameters of each kernel, by the name of its descriptor's symbol.
using KernelParameters = std::map<std::string, std::vector<Parameter>>;

// Reads the MessagePack document of a code object's NT_AMDGPU_METADATA note.
KernelParameters ReadMetadata(std::span<const uint8_t> note);

}  // namespace gpuguard::sim::hsa

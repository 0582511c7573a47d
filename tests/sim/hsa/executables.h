#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/sim/model/kernel.h"

namespace gpuguard::sim::hsa {

struct LoadedKernel {
  std::string name;
  std::vector<Parameter> parameters;  // As the code object lays them out.
  std::optional<Kernel> model;        // Empty for the HIP runtime's own kernels.
};

// By the kernel object of a dispatch packet; null if no such kernel is loaded.
std::shared_ptr<const LoadedKernel> FindKernel(uint64_t kernel_object);

}  // namespace gpuguard::sim::hsa

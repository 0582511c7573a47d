// The layout of kernels' parameters, read from PTX, a cubin or a fat binary.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/sim/model/kernel.h"

namespace gpuguard::sim {

using Layouts = std::map<std::string, std::vector<Parameter>, std::less<>>;

// What is neither a cubin nor a fat binary is read as text. As on a GPU, the image is trusted.
Layouts ReadLayouts(const void* image);

}  // namespace gpuguard::sim

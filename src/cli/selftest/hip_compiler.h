#pragma once

#include <string>

#include "cli/selftest/library.h"

namespace gpuguard::selftest {

// The code object of kernels.hip for this GPU, made by the hipRTC that belongs to this HIP.
std::string CompileForHip(const Library& hip, int device);

}  // namespace gpuguard::selftest

#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "tests/sim/model/memory.h"
#include "tests/sim/twin/abi.h"

namespace gpuguard::sim {

// A loaded twin library. It is never unloaded.
struct Twin {
  void* handle = nullptr;
  const TwinTable* table = nullptr;
  Range image;
  size_t thread_local_bytes = 0;
};

// FILE.twin for each FILE that the process has loaded, and the one that SIMGPU_TWIN names. The
// self-test's is loaded only for one of its symbols.
std::vector<const Twin*> LoadTwins(std::string_view symbol);

// The storage of a __device__ or __constant__ variable; empty if no twin has it.
Range FindTwinVariable(const char* name);

}  // namespace gpuguard::sim

#pragma once

#include <map>

#include "tests/sim/driver/call.h"
#include "tests/sim/driver/operation.h"
#include "tests/sim/driver/shape.h"

// Stands behind a CUkernel too, which has no context.
struct CUfunc_st {
  static constexpr char kNoun[] = "function";

  std::shared_ptr<const gpuguard::sim::Kernel> kernel;
  CUcontext context = nullptr;
  int shared_limit = gpuguard::sim::kDefaultSharedBytes;
  CUfunction parent = nullptr;                // The CUkernel that a function came from.
  std::map<CUcontext, CUfunction> instances;  // Of a CUkernel.
};

namespace gpuguard::sim {

using Function = CUfunc_st;

int BlocksPerMultiprocessor(uint64_t block_threads);

// Checks the launch, and copies its arguments.
Operation KernelOperation(const CUDA_KERNEL_NODE_PARAMS& parameters, CUctx_st& context);

}  // namespace gpuguard::sim

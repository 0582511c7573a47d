#pragma once

#include <array>
#include <map>
#include <set>

#include "tests/sim/driver/call.h"
#include "tests/sim/driver/operation.h"
#include "tests/sim/driver/shape.h"

// Stands behind a CUkernel too, which has no context.
struct CUfunc_st {
  static constexpr char kNoun[] = "function";

  // Gives it an address on the GPU.
  void PlaceCode();

  // What driver 580 was seen to have at the start of a function, and in a record that it points to.
  std::array<uint64_t, 14> words{};
  std::array<uint64_t, 29> code_memory{};
  uint64_t entry = 0;

  std::shared_ptr<const gpuguard::sim::Kernel> kernel;
  CUcontext context = nullptr;
  int shared_limit = gpuguard::sim::kDefaultSharedBytes;
  CUfunction parent = nullptr;                // The CUkernel that a function came from.
  std::map<CUcontext, CUfunction> instances;  // Of a CUkernel.
  std::set<CUcontext> loaded_in;
};

namespace gpuguard::sim {

using Function = CUfunc_st;

int BlocksPerMultiprocessor(uint64_t block_threads);

// Lazy loading, which on request waits for all the work of the context.
void LoadInto(CUctx_st& context, Function& function);

// Checks the launch, and copies its arguments.
Operation KernelOperation(const CUDA_KERNEL_NODE_PARAMS& parameters, CUctx_st& context);

}  // namespace gpuguard::sim

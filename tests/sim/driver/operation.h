#pragma once

#include <cuda.h>

#include <memory>
#include <vector>

#include "tests/sim/model/kernel.h"
#include "tests/sim/model/queue.h"

namespace gpuguard::sim {

struct KernelCall {
  CUDA_KERNEL_NODE_PARAMS node{};  // Its arguments point into `launch`.
  Launch launch;
  std::vector<void*> arguments;
};

// One piece of work, which either goes into a stream or becomes a node of a graph.
struct Operation {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  Work work = {};
  std::shared_ptr<const KernelCall> kernel = {};
};

}  // namespace gpuguard::sim

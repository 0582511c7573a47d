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

struct SetCall {
  CUDA_MEMSET_NODE_PARAMS node{};
  int device = 0;  // That allocated or pinned the memory.
  bool on_host = false;
};

// One piece of work, which either goes into a stream or becomes a node of a graph.
struct Operation {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  Work work = {};
  std::shared_ptr<const KernelCall> kernel = {};
  std::shared_ptr<const SetCall> set = {};
  std::shared_ptr<const CUDA_MEMCPY3D> copy = {};
  CUdeviceptr block = 0;  // That is allocated or freed.
  size_t block_bytes = 0;
  int block_device = 0;
  CUevent event = nullptr;    // That a node records.
  bool only_writes = false;   // A batch of values with no wait among them.
  bool programmatic = false;  // A kernel that may start before the one ahead of it ends.
};

}  // namespace gpuguard::sim

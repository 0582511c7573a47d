#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "base/frames.h"
#include "preload/stacks/python_heap.h"
#include "preload/stacks/python_layout.h"

namespace gpuguard::stacks {

struct Layer {
  std::string path;  // As the outermost module's named_modules() spells it.
  std::string type;  // Empty if the interpreter's memory cannot be read.
};

// Whether the calling thread, whose stack is `frames`, is making a PyTorch module or moving one to
// a device.
bool IsBuildingModule(std::span<const PythonFrame> frames);

// Names the PyTorch module that the calling thread is in, by finding each module on its stack among
// the children of those around it. Slow, and not thread-safe.
class ModuleNames {
 public:
  // A module that belongs to none of its callers counts as a part of the nearest one. In backward,
  // a checkpoint calls a part of the model by itself; that keeps the name that it had in forward.
  std::optional<Layer> Innermost(bool in_backward);

  // How many system calls all that has taken.
  uint64_t reads() const { return reads_; }

 private:
  bool IsModule(PythonHeap& heap, PythonPointer object);

  std::unordered_map<PythonPointer, PythonPointer> models_;  // Where each module was last found.
  std::unordered_set<PythonPointer> other_types_;
  uint64_t reads_ = 0;
};

}  // namespace gpuguard::stacks

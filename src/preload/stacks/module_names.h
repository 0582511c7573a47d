#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "preload/stacks/lineage.h"
#include "preload/stacks/python.h"
#include "preload/stacks/python_heap.h"
#include "preload/stacks/python_layout.h"
#include "preload/stacks/trail.h"

namespace gpuguard::stacks {

struct Layer {
  std::string path;  // As the outermost module's named_modules() spells it.
  std::string type;  // Empty if the interpreter's memory cannot be read.
  Lineage lineage;
};

// Names the PyTorch module that the calling thread is in, by finding each module on its stack among
// the children of those around it. Slow, and not thread-safe.
class ModuleNames {
 public:
  // A module that belongs to none of its callers counts as a part of the nearest one. In backward,
  // a checkpoint calls a part of the model by itself; that keeps the name that it had in forward.
  std::optional<Layer> Innermost(bool in_backward);

  // Whether the name is still right for the calling thread. A module's dicts move when a program
  // keeps deleting an attribute, or builds a container at every step. They are then read just once
  // for all the layers beneath it, and `lineage` is replaced.
  bool Confirm(std::shared_ptr<const Lineage>& lineage, bool may_read);

  // How many system calls all that has taken.
  uint64_t reads() const { return reads_; }

 private:
  struct Children {
    std::vector<PythonHeap::Item> items;
    std::shared_ptr<const Trail> trail;  // Lineages share it.
  };

  bool IsModule(PythonHeap& heap, PythonPointer object);
  PythonPointer FindModel(PythonHeap& heap, std::span<const PythonScope> outside,
                          PythonPointer outermost, bool in_backward, Lineage& lineage);
  const LastModel& LastModelOf(PythonPointer module);
  const Children& ReadChildren(PythonHeap& heap, PythonPointer parent);
  Lineage::Link ReadLink(PythonHeap& heap, PythonPointer parent, PythonHeap::Item child);
  bool Refresh(Lineage::Link& link) const;

  std::unordered_map<PythonPointer, LastModel> models_;
  std::unordered_set<PythonPointer> other_types_;
  std::unordered_map<PythonPointer, Children> children_;  // As last read.
  uint64_t reads_ = 0;
};

}  // namespace gpuguard::stacks

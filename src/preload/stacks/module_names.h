#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "preload/stacks/python_heap.h"
#include "preload/stacks/python_layout.h"
#include "preload/stacks/trail.h"

namespace gpuguard::stacks {

// What a module's name rests on. A new module often gets the address of a dead one, and a list of
// layers can be renumbered, so an address alone does not settle a name.
class Lineage {
 public:
  // The name is still right if these words hold and the model is the same. Those that it shares
  // with the `previous` one in the check are left out.
  void AddTo(TrailCheck& check, const Lineage* previous = nullptr) const;
  // The calling thread must be in the modules that it was read for, with the same callers.
  bool HasSameModel() const;

 private:
  friend class ModuleNames;

  // From a module to one of its children.
  struct Link {
    PythonPointer parent;
    PythonPointer children;  // The entries of its `_modules`.
    std::shared_ptr<const Trail> to_children;
    std::shared_ptr<const Trail> to_child;
  };
  // A model that has not been called itself is the `self` of an outer frame.
  struct Owner {
    size_t depth = 0;
    PythonPointer model = nullptr;
    PythonPointer cell_type = nullptr;  // Set if a closure shares that `self`.
  };

  Owner owner_;
  std::vector<Link> links_;
  Trail to_type_name_;
};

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

  // Whether the name is still right for the calling thread. A module's attributes move when a
  // program keeps deleting one; they are then read just once for all the layers beneath it, and
  // `lineage` is replaced.
  bool Confirm(std::shared_ptr<const Lineage>& lineage, bool may_read);

  // How many system calls all that has taken.
  uint64_t reads() const { return reads_; }

 private:
  struct Children {
    PythonHeap::Table table;
    std::shared_ptr<const Trail> trail;
  };

  bool IsModule(PythonHeap& heap, PythonPointer object);
  const Children& ReadChildren(PythonHeap& heap, PythonPointer parent);
  Lineage::Link ReadLink(PythonHeap& heap, PythonPointer parent, PythonHeap::Item child);

  std::unordered_map<PythonPointer, PythonPointer> models_;  // Where each module was last found.
  std::unordered_set<PythonPointer> other_types_;
  // Lineages share their trails.
  std::unordered_map<PythonPointer, Children> children_;
  std::unordered_map<PythonPointer, std::shared_ptr<const Trail>> to_child_;
  uint64_t reads_ = 0;
};

}  // namespace gpuguard::stacks

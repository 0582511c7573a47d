#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "preload/stacks/python_heap.h"
#include "preload/stacks/python_layout.h"
#include "preload/stacks/trail.h"

namespace gpuguard::stacks {

// The model in which forward last called one module.
using LastModel = std::shared_ptr<std::atomic<PythonPointer>>;

// What a module's name rests on. A new module often gets the address of a dead one, and a list of
// layers can be renumbered, so an address alone does not settle a name. The name is still right if
// the words hold and the model is the same.
struct Lineage {
  // From a module to one of its children. For a module that its caller does not own there is no
  // child, and the link holds while the caller's number of children stays the same.
  struct Link {
    void AddTo(TrailCheck& check, const Link* previous = nullptr) const;

    PythonPointer parent = nullptr;
    std::shared_ptr<const Trail> to_children;
    size_t children = 0;
    PythonHeap::Item child{};
    uint64_t name_hash = 0;  // A new str may have the address of a dead one, too.
  };

  // The words that it shares with the `previous` one in the check are left out.
  void AddTo(TrailCheck& check, const Lineage* previous = nullptr) const;

  // For these, the calling thread must be in the modules that it was read for, with the same
  // callers.
  PythonPointer ModelNow() const;
  void NoteForward() const {
    for (const LastModel& last : called) {
      if (*last != model) *last = model;
    }
  }

  // The outermost module on the stack, or else the `self` of the frame at `depth`, or else in
  // backward what `as_in_forward` held.
  PythonPointer model = nullptr;
  std::optional<size_t> depth;
  PythonPointer cell_type = nullptr;  // Set if a closure shares that `self`.
  LastModel as_in_forward;
  std::vector<LastModel> called;  // Empty in backward.

  std::vector<Link> links;
  Trail to_type_name;
};

}  // namespace gpuguard::stacks

#include "preload/stacks/lineage.h"

#include "preload/stacks/python.h"
#include "preload/stacks/python_interpreter.h"

namespace gpuguard::stacks {

void Lineage::Link::AddTo(TrailCheck& check, const Link* previous) const {
  if (previous == nullptr || previous->to_children != to_children) check.Add(*to_children);
  if (child.value == nullptr ||
      (previous != nullptr && previous->child == child && previous->name_hash == name_hash)) {
    return;
  }
  const auto name = reinterpret_cast<uintptr_t>(child.key);
  check.Add(child.key_at, name);
  check.Add(child.value_at, reinterpret_cast<uintptr_t>(child.value));
  check.Add(name + FindPython()->layout->cached_hash(), name_hash);
}

void Lineage::AddTo(TrailCheck& check, const Lineage* previous) const {
  for (size_t i = 0; i < links.size(); ++i) {
    const bool has_twin = previous != nullptr && i < previous->links.size();
    links[i].AddTo(check, has_twin ? &previous->links[i] : nullptr);
  }
  check.Add(to_type_name);
}

PythonPointer Lineage::ModelNow() const {
  if (depth) return FirstArgumentAt(*depth, cell_type);
  return as_in_forward != nullptr ? as_in_forward->load() : model;
}

}  // namespace gpuguard::stacks

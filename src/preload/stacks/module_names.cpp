#include "preload/stacks/module_names.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/text.h"
#include "preload/stacks/python.h"
#include "preload/stacks/python_interpreter.h"

namespace gpuguard::stacks {
namespace {

constexpr size_t kMostModules = size_t{1} << 17;
constexpr size_t kMostReadsOfASearch = size_t{1} << 13;

// Each module on the way down to another, with its name in the one before.
using Path = std::vector<PythonHeap::Item>;

// Breadth first, since a module mostly calls its children, or those of a list among them.
std::optional<Path> PathTo(PythonHeap& heap, PythonPointer from, PythonPointer target) {
  struct Visit {
    PythonHeap::Item item;
    size_t parent;
  };
  if (from == target) return Path();
  std::vector<Visit> visits = {{{nullptr, from}, 0}};
  std::unordered_set<PythonPointer> seen = {from};
  for (size_t next = 0; next < visits.size() && heap.reads() < kMostReadsOfASearch; ++next) {
    for (const auto& child : heap.Items(heap.Attribute(visits[next].item.value, "_modules"))) {
      if (seen.insert(child.value).second) visits.push_back({child, next});
      if (child.value != target) continue;
      Path path;
      for (size_t at = visits.size() - 1; at != 0; at = visits[at].parent) {
        if (heap.Text(visits[at].item.key).empty()) return std::nullopt;
        path.insert(path.begin(), visits[at].item);
      }
      return path;
    }
  }
  return std::nullopt;
}

std::string Spell(PythonHeap& heap, const Path& path) {
  std::vector<std::string> names;
  for (const auto& step : path) names.push_back(heap.Text(step.key));
  return Join(names, ".");
}

void Share(std::shared_ptr<const Trail>& known, const Trail& trail) {
  if (known == nullptr || *known != trail) known = std::make_shared<const Trail>(trail);
}

}  // namespace

bool Lineage::HasSameModel() const {
  return owner_.model == nullptr || FirstArgumentAt(owner_.depth, owner_.cell_type) == owner_.model;
}

void Lineage::AddTo(TrailCheck& check, const Lineage* previous) const {
  for (size_t i = 0; i < links_.size(); ++i) {
    const Link* other =
        previous != nullptr && i < previous->links_.size() ? &previous->links_[i] : nullptr;
    const Link& link = links_[i];
    if (other == nullptr || other->to_children != link.to_children) check.Add(*link.to_children);
    if (other == nullptr || other->to_child != link.to_child) check.Add(*link.to_child);
  }
  check.Add(to_type_name_);
}

bool ModuleNames::IsModule(PythonHeap& heap, PythonPointer object) {
  if (other_types_.contains(heap.TypeOf(object))) return false;
  if (heap.Attribute(object, "_modules") != nullptr) return true;
  other_types_.insert(heap.TypeOf(object));
  return false;
}

const ModuleNames::Children& ModuleNames::ReadChildren(PythonHeap& heap, PythonPointer parent) {
  Trail trail;
  Children& children = children_[parent];
  children.table = heap.TableOf(heap.Attribute(parent, "_modules", &trail), trail);
  Share(children.trail, trail);
  return children;
}

Lineage::Link ModuleNames::ReadLink(PythonHeap& heap, PythonPointer parent,
                                    PythonHeap::Item child) {
  const Children& children = ReadChildren(heap, parent);
  std::shared_ptr<const Trail>& to_child = to_child_[child.value];
  Share(to_child, heap.TrailToValue(children.table, child.key));
  return {parent, children.table.entries, children.trail, to_child};
}

bool ModuleNames::Confirm(std::shared_ptr<const Lineage>& lineage, bool may_read) {
  if (!lineage->HasSameModel()) return false;
  TrailCheck check;
  const auto holds = [&check](const Lineage& one) {
    check.Clear();
    one.AddTo(check);
    return check.AllHold();
  };
  if (holds(*lineage)) return true;
  Lineage mended = *lineage;
  for (Lineage::Link& link : mended.links_) {
    const Children& children = children_[link.parent];
    check.Clear();
    if (children.trail != nullptr) check.Add(*children.trail);
    if (children.trail == nullptr || !check.AllHold()) {
      if (!may_read) return false;
      PythonHeap heap(*FindPython()->layout);
      ReadChildren(heap, link.parent);
      reads_ += heap.reads();
    }
    if (children.table.entries != link.children) return false;
    link.to_children = children.trail;
  }
  if (!holds(mended)) return false;
  lineage = std::make_shared<const Lineage>(std::move(mended));
  return true;
}

std::optional<Layer> ModuleNames::Innermost(bool in_backward) {
  struct Named {
    PythonPointer module;
    Path path;
  };
  std::vector<PythonScope> scopes = PythonScopes();
  std::ranges::reverse(scopes);
  const auto outermost = std::ranges::find_if(scopes, &PythonScope::calls_module);
  if (outermost == scopes.end()) return std::nullopt;
  if (models_.size() + other_types_.size() > kMostModules) {
    models_.clear();
    other_types_.clear();
  }
  if (children_.size() + to_child_.size() > kMostModules) {
    children_.clear();
    to_child_.clear();
  }
  PythonHeap heap(*FindPython()->layout);
  const auto is_model = [&](PythonPointer object) {
    return PathTo(heap, object, outermost->first_argument).has_value();
  };

  Layer layer;
  const auto known = models_.find(outermost->first_argument);
  const bool as_in_forward = in_backward && known != models_.end() && is_model(known->second);
  PythonPointer model = as_in_forward ? known->second : outermost->first_argument;
  // The model itself may not have been called: its forward, or a training_step, was.
  for (auto scope = scopes.begin(); !as_in_forward && scope != outermost; ++scope) {
    const PythonPointer argument = scope->first_argument;
    const PythonPointer object = heap.OutOfCell(argument);
    if (!IsModule(heap, object) || !is_model(object)) continue;
    model = object;
    layer.lineage.owner_ = {static_cast<size_t>(scope - scopes.begin()), model,
                            model != argument ? heap.TypeOf(argument) : nullptr};
    break;
  }

  std::vector<Named> callers = {{model, {}}};
  for (auto scope = outermost; scope != scopes.end(); ++scope) {
    if (!scope->calls_module) continue;
    const PythonPointer module = scope->first_argument;
    for (size_t caller = callers.size(); caller-- != 0;) {
      const std::optional<Path> below = PathTo(heap, callers[caller].module, module);
      if (!below) continue;
      Path path = callers[caller].path;
      path.insert(path.end(), below->begin(), below->end());
      callers.push_back({module, std::move(path)});
      models_[module] = model;
      break;
    }
  }

  const auto& [module, path] = callers.back();
  layer.path = Spell(heap, path);
  layer.type = heap.TypeName(module, &layer.lineage.to_type_name_);
  for (size_t step = 0; step < path.size(); ++step) {
    layer.lineage.links_.push_back(
        ReadLink(heap, step == 0 ? model : path[step - 1].value, path[step]));
  }
  reads_ += heap.reads();
  return layer;
}

}  // namespace gpuguard::stacks

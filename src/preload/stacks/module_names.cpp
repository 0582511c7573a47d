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

}  // namespace

bool ModuleNames::IsModule(PythonHeap& heap, PythonPointer object) {
  if (other_types_.contains(heap.TypeOf(object))) return false;
  if (heap.Attribute(object, "_modules") != nullptr) return true;
  other_types_.insert(heap.TypeOf(object));
  return false;
}

const LastModel& ModuleNames::LastModelOf(PythonPointer module) {
  LastModel& last = models_[module];
  if (last == nullptr) last = std::make_shared<LastModel::element_type>();
  return last;
}

const ModuleNames::Children& ModuleNames::ReadChildren(PythonHeap& heap, PythonPointer parent) {
  if (children_.size() > kMostModules) children_.clear();
  Trail trail;
  Children& children = children_[parent];
  children.items = heap.Items(heap.Attribute(parent, "_modules", &trail), &trail);
  if (children.trail == nullptr || *children.trail != trail) {
    children.trail = std::make_shared<const Trail>(std::move(trail));
  }
  return children;
}

Lineage::Link ModuleNames::ReadLink(PythonHeap& heap, PythonPointer parent,
                                    PythonHeap::Item child) {
  const Children& children = ReadChildren(heap, parent);
  return {parent, children.trail, children.items.size(), child, heap.Hash(child.key)};
}

// To where its parent was last seen to keep the child. False if it was not there.
bool ModuleNames::Refresh(Lineage::Link& link) const {
  const auto known = children_.find(link.parent);
  if (known == children_.end()) return false;
  const auto& [items, trail] = known->second;
  link.to_children = trail;
  if (link.child.value == nullptr) return items.size() == link.children;
  const auto item = std::ranges::find(items, link.child.value, &PythonHeap::Item::value);
  if (item != items.end()) link.child = *item;
  return item != items.end();
}

bool ModuleNames::Confirm(std::shared_ptr<const Lineage>& lineage, bool may_read) {
  if (lineage->ModelNow() != lineage->model) return false;
  TrailCheck check;
  const auto holds = [&check](const auto& part) {
    check.Clear();
    part.AddTo(check);
    return check.AllHold();
  };
  if (holds(*lineage)) return true;
  Lineage mended = *lineage;
  for (Lineage::Link& link : mended.links) {
    if (Refresh(link) && holds(link)) continue;
    if (!may_read) return false;
    PythonHeap heap(*FindPython()->layout);
    ReadChildren(heap, link.parent);
    reads_ += heap.reads();
    if (!Refresh(link)) return false;
  }
  if (!holds(mended)) return false;
  lineage = std::make_shared<const Lineage>(std::move(mended));
  return true;
}

// The module from which names are spelled. `outside` are the frames around the `outermost` module.
PythonPointer ModuleNames::FindModel(PythonHeap& heap, std::span<const PythonScope> outside,
                                     PythonPointer outermost, bool in_backward, Lineage& lineage) {
  lineage.model = outermost;
  if (in_backward) {
    lineage.as_in_forward = LastModelOf(outermost);
    lineage.model = *lineage.as_in_forward;
    if (PathTo(heap, lineage.model, outermost)) return lineage.model;
  }
  // The model itself may not have been called: its forward, or a training_step, was.
  for (size_t depth = 0; depth < outside.size(); ++depth) {
    const PythonPointer argument = outside[depth].first_argument;
    const PythonPointer object = heap.OutOfCell(argument);
    if (!IsModule(heap, object) || !PathTo(heap, object, outermost)) continue;
    lineage.depth = depth;
    lineage.cell_type = object != argument ? heap.TypeOf(argument) : nullptr;
    return lineage.model = object;
  }
  return outermost;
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
    // One that a lineage still writes to must stay the one that backward finds.
    std::erase_if(models_, [](const auto& entry) { return entry.second.use_count() == 1; });
    other_types_.clear();
  }
  PythonHeap heap(*FindPython()->layout);
  Layer layer;
  Lineage& lineage = layer.lineage;
  const PythonPointer model =
      FindModel(heap, {scopes.begin(), outermost}, outermost->first_argument, in_backward, lineage);

  std::vector<Named> callers = {{model, {}}};
  bool found = false;
  for (auto scope = outermost; scope != scopes.end(); ++scope) {
    if (!scope->calls_module) continue;
    const PythonPointer module = scope->first_argument;
    found = false;
    for (size_t caller = callers.size(); !found && caller-- != 0;) {
      const std::optional<Path> below = PathTo(heap, callers[caller].module, module);
      if (!below) continue;
      found = true;
      Path path = callers[caller].path;
      path.insert(path.end(), below->begin(), below->end());
      callers.push_back({module, std::move(path)});
      if (!in_backward) lineage.called.push_back(LastModelOf(module));
    }
  }

  const auto& [module, path] = callers.back();
  layer.path = Spell(heap, path);
  layer.type = heap.TypeName(module, &lineage.to_type_name);
  for (size_t step = 0; step < path.size(); ++step) {
    lineage.links.push_back(ReadLink(heap, step == 0 ? model : path[step - 1].value, path[step]));
  }
  if (!found) lineage.links.push_back(ReadLink(heap, module, {}));
  reads_ += heap.reads();
  return layer;
}

}  // namespace gpuguard::stacks

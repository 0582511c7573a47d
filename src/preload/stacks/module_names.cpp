#include "preload/stacks/module_names.h"

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "preload/stacks/python.h"
#include "preload/stacks/python_interpreter.h"

namespace gpuguard::stacks {
namespace {

constexpr size_t kMostModules = size_t{1} << 17;
constexpr size_t kMostReadsOfASearch = size_t{1} << 13;

// Breadth first, since a module mostly calls its children, or those of a list among them.
std::optional<std::string> PathTo(PythonHeap& heap, PythonPointer from, PythonPointer target) {
  struct Visit {
    PythonPointer module;
    PythonPointer name;
    size_t parent;
  };
  if (from == target) return "";
  std::vector<Visit> visits = {{from, nullptr, 0}};
  std::unordered_set<PythonPointer> seen = {from};
  for (size_t next = 0; next < visits.size() && heap.reads() < kMostReadsOfASearch; ++next) {
    for (const auto& [name, child] : heap.Items(heap.Attribute(visits[next].module, "_modules"))) {
      if (seen.insert(child).second) visits.push_back({child, name, next});
      if (child != target) continue;
      std::vector<std::string> names;
      for (size_t at = visits.size() - 1; at != 0; at = visits[at].parent) {
        names.insert(names.begin(), heap.Text(visits[at].name));
        if (names[0].empty()) return std::nullopt;
      }
      return Join(names, ".");
    }
  }
  return std::nullopt;
}

}  // namespace

bool IsBuildingModule(std::span<const PythonFrame> frames) {
  const auto builds = [](std::string_view name) { return name == "__init__" || name == "_apply"; };
  if (std::ranges::none_of(frames, builds, &PythonFrame::function)) return false;
  PythonHeap heap(*FindPython()->layout);
  return std::ranges::any_of(PythonScopes(), [&](const PythonScope& scope) {
    return builds(heap.Text(scope.function)) &&
           heap.Attribute(heap.OutOfCell(scope.first_argument), "_modules") != nullptr;
  });
}

bool ModuleNames::IsModule(PythonHeap& heap, PythonPointer object) {
  if (other_types_.contains(heap.TypeOf(object))) return false;
  if (heap.Attribute(object, "_modules") != nullptr) return true;
  other_types_.insert(heap.TypeOf(object));
  return false;
}

std::optional<Layer> ModuleNames::Innermost(bool in_backward) {
  struct Named {
    PythonPointer module;
    std::string path;
  };
  std::vector<PythonScope> scopes = PythonScopes();
  std::ranges::reverse(scopes);
  const auto outermost = std::ranges::find_if(scopes, &PythonScope::calls_module);
  if (outermost == scopes.end()) return std::nullopt;
  if (models_.size() + other_types_.size() > kMostModules) {
    models_.clear();
    other_types_.clear();
  }
  PythonHeap heap(*FindPython()->layout);

  // The model itself may not have been called: its forward, or a training_step, was.
  std::vector<PythonPointer> models;
  const auto known = models_.find(outermost->first_argument);
  if (in_backward && known != models_.end()) models.push_back(known->second);
  for (auto scope = scopes.begin(); scope != outermost; ++scope) {
    const PythonPointer object = heap.OutOfCell(scope->first_argument);
    if (IsModule(heap, object)) models.push_back(object);
  }
  models.push_back(outermost->first_argument);
  std::vector<Named> callers;
  for (const PythonPointer model : models) {
    if (!PathTo(heap, model, outermost->first_argument)) continue;
    callers.push_back({model, ""});
    break;
  }

  for (auto scope = outermost; scope != scopes.end(); ++scope) {
    if (!scope->calls_module) continue;
    const PythonPointer module = scope->first_argument;
    for (size_t caller = callers.size(); caller-- != 0;) {
      const std::optional<std::string> path = PathTo(heap, callers[caller].module, module);
      if (!path) continue;
      const std::string& above = callers[caller].path;
      callers.push_back({module, Cat(above, above.empty() || path->empty() ? "" : ".", *path)});
      models_[module] = callers[0].module;
      break;
    }
  }
  Layer layer{callers.back().path, heap.TypeName(callers.back().module)};
  reads_ += heap.reads();
  return layer;
}

}  // namespace gpuguard::stacks

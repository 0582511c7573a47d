#include "preload/record/kernel_table.h"

#include <algorithm>

#include "base/large_stack.h"
#include "base/text.h"
#include "model/parameters.h"

namespace gpuguard::preload {

uint16_t ShapeHistory::AddShape(const log::Event& launch) {
  const uint64_t before = launches_ - 1;
  grid_ = launch.grid;
  block_ = launch.block;
  if (shapes_.size() == kMostShapes) return 0;
  uint64_t shape = 0;
  for (const auto& sizes : {launch.grid, launch.block}) {
    for (const uint32_t size : sizes) shape = (shape + size) * 0x9e3779b97f4a7c15;
  }
  const auto place = std::ranges::lower_bound(shapes_, shape);
  if (place != shapes_.end() && *place == shape) return 0;
  const bool steady = before >= kLaunchesPerSteadyShape * shapes_.size();
  shapes_.insert(place, shape);
  if (before == 0) return log::kFirstLaunch;
  return steady ? log::kNewShape | log::kRareShape : log::kNewShape;
}

bool Match::Of(const Selector& selector, std::string_view mangled) {
  const uint64_t yes = selector.globs_hash() | 1;
  if (yes == 1) return false;
  uint64_t known = known_.load(std::memory_order_relaxed);
  if ((known | 1) != yes) {
    RunOnLargeStack([&] { known = selector.ChoosesKernel(std::string(mangled)) ? yes : yes - 1; });
    known_.store(known, std::memory_order_relaxed);
  }
  return known == yes;
}

KernelHandle KernelTable::Find(Address handle) {
  {
    const std::lock_guard lock(mutex_);
    if (const uint64_t now = generation(); now != generation_) {
      generation_ = now;
      by_handle_.clear();
    }
    if (const auto known = by_handle_.find(handle); known != by_handle_.end()) return known->second;
  }
  const std::optional<std::string> name = names_.Find(handle);
  return {name ? Add(handle, *name) : nullptr};
}

Kernel* KernelTable::Add(Address handle, const std::string& name) {
  const std::lock_guard lock(mutex_);
  // Kernels without a name must not share an exemption.
  const auto [known, fresh] = by_name_.try_emplace(name.empty() ? Hex(handle) : name);
  Kernel& kernel = known->second;
  if (fresh) {
    kernel.name = heap_.AddText(name);
    if (!name.empty()) kernel.mangled = known->first;
    kernel.collective = IsCollective(name);
  }
  return by_handle_[handle].kernel = &kernel;
}

const Layout* KernelTable::SetLayout(Address handle, std::vector<log::Parameter> parameters) {
  if (parameters.size() > log::kMaxParameters) parameters.clear();
  const std::lock_guard lock(mutex_);
  const auto [known, fresh] = layouts_.try_emplace(std::string(log::AsText(parameters)));
  Layout& layout = known->second;
  if (fresh) {
    layout.stored = heap_.AddText(known->first);
    for (const log::Parameter& parameter : parameters) {
      const size_t end = size_t{parameter.offset} + parameter.size;
      if (end > log::kMaxArgumentBytes) break;
      layout.parameters.push_back(parameter);
      layout.bytes = std::max(layout.bytes, end);
    }
  }
  const auto entry = by_handle_.find(handle);
  if (entry != by_handle_.end()) entry->second.layout = &layout;
  return &layout;
}

}  // namespace gpuguard::preload

#include "preload/record/kernel_table.h"

#include <algorithm>

#include "base/large_stack.h"
#include "base/text.h"
#include "model/parameters.h"

namespace gpuguard::preload {

uint16_t ShapeHistory::AddShape(uint64_t shape, uint64_t before) {
  const std::unique_lock lock(lock_, std::try_to_lock);
  if (!lock) return 0;
  last_.store(shape, std::memory_order_relaxed);
  if (shapes_.size() == kMostShapes) return 0;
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
    if (const uint64_t now = HandleGeneration(); now != generation_) {
      generation_ = now;
      by_handle_.clear();
    }
    if (const auto known = by_handle_.find(handle); known != by_handle_.end()) {
      known->second.name = heap_.AddText(known->second.kernel->mangled);
      return known->second;
    }
  }
  const std::optional<std::string> name = names_.Find(handle);
  return name ? Add(handle, *name) : KernelHandle();
}

void KernelTable::DropUnused() {
  std::erase_if(by_name_, [this](const auto& entry) {
    return entry.second.use_count() == 1 && entry.second->looked_up_at + kKept < look_ups_;
  });
  sweep_at_ = by_name_.size() + kKept;
}

KernelHandle KernelTable::Add(Address handle, const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (by_name_.size() >= sweep_at_) DropUnused();
  KernelHandle& known = by_handle_[handle];
  if (const auto same = by_name_.find(name); same != by_name_.end()) {
    known.kernel = same->second;
  } else {
    known.kernel = std::make_shared<Kernel>();
    known.kernel->mangled = name;
    known.kernel->collective = IsCollective(name);
    // Kernels without a name must not share an exemption.
    if (!name.empty()) by_name_.emplace(known.kernel->mangled, known.kernel);
  }
  known.kernel->looked_up_at = ++look_ups_;
  known.name = heap_.AddText(name);
  return known;
}

const Layout* KernelTable::SetLayout(Address handle, std::vector<log::Parameter> parameters) {
  if (parameters.size() > log::kMaxParameters) parameters.clear();
  const std::lock_guard lock(mutex_);
  const auto [known, fresh] = layouts_.try_emplace(std::string(log::AsText(parameters)));
  Layout& layout = known->second;
  if (fresh) {
    layout.stored = heap_.AddText(known->first);
    layout.pin.emplace(heap_, std::vector{layout.stored});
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

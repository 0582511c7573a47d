#include "guard/kernel_table.h"

#include "guard/large_stack.h"
#include "support/text.h"

namespace gpuguard::guard {

Kernel* KernelTable::Find(Address handle) {
  {
    const std::lock_guard lock(mutex_);
    if (const uint64_t generation = names_.generation(); generation != generation_) {
      generation_ = generation;
      by_handle_.clear();
    }
    if (const auto known = by_handle_.find(handle); known != by_handle_.end()) return known->second;
  }
  const std::optional<std::string> name = names_.Find(handle);
  return name ? Add(handle, *name) : nullptr;
}

Kernel* KernelTable::Add(Address handle, const std::string& name) {
  const std::lock_guard lock(mutex_);
  // Kernels without a name must not share an exemption.
  const auto [known, fresh] = by_name_.try_emplace(name.empty() ? Hex(handle) : name);
  Kernel& kernel = known->second;
  if (fresh) {
    kernel.name = heap_.AddText(name);
    kernel.collective = ContainsAny(name, {"ncclDevKernel", "ncclKernel", "ncclSym",
                                           "rcclDevKernel", "rcclGenericKernel", "mscclKernel"});
    if (!selector_.empty()) RunOnLargeStack([&] { kernel.chosen = selector_.ChoosesKernel(name); });
  }
  return by_handle_[handle] = &kernel;
}

}  // namespace gpuguard::guard

#include "preload/record/kernel_names.h"

#include "base/forks.h"
#include "base/text.h"

namespace gpuguard::preload {

void KernelNames::Learn(const Call& call) {
  const Address handle = call.out != nullptr ? *call.out : call.address;
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  Entry entry{nullptr, {}, call.source};
  if (call.name == nullptr) {
    const auto original = entries_.find(call.address);
    if (original == entries_.end()) {
      // Whatever the new handle meant before, it does not mean that now.
      if (handle != call.address && entries_.erase(handle) != 0) ++generation_;
      return;
    }
    entry = original->second;
  } else if (call.out != nullptr) {
    entry.copied = call.name;
  } else {
    entry.borrowed = call.name;
  }

  entry.is_stub = call.out == nullptr;
  entry.is_function = !entry.is_stub && Contains(call.api->name, "GetFunc");

  const auto [known, fresh] = entries_.try_emplace(handle);
  Entry& old = known->second;
  if (!fresh && old.borrowed == entry.borrowed && old.copied == entry.copied) {
    if (old.module == entry.module) return;
  } else if (!fresh) {
    ++generation_;
  }
  modules_[entry.module].push_back(handle);
  old = std::move(entry);
}

void KernelNames::ForgetModule(Address module) {
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  ++generation_;
  const auto handles = modules_.extract(module);
  if (handles.empty()) return;
  for (const Address handle : handles.mapped()) {
    const auto entry = entries_.find(handle);
    if (entry != entries_.end() && entry->second.module == module) entries_.erase(entry);
  }
}

std::optional<std::string> KernelNames::Find(Address handle) {
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(handle);
  if (entry == entries_.end()) return std::nullopt;
  return entry->second.borrowed != nullptr ? entry->second.borrowed : entry->second.copied;
}

bool KernelNames::IsStub(Address handle) {
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(handle);
  return entry != entries_.end() && entry->second.is_stub;
}

std::optional<bool> KernelNames::IsFunction(Address handle) {
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(handle);
  return entry != entries_.end() ? std::optional(entry->second.is_function) : std::nullopt;
}

Address KernelNames::ModuleOf(Address handle) {
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(handle);
  return entry != entries_.end() ? entry->second.module : 0;
}

}  // namespace gpuguard::preload

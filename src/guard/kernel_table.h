#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <unordered_map>

#include "guard/kernel_names.h"
#include "guard/selector.h"
#include "log/heap.h"

namespace gpuguard::guard {

// All kernels of one name.
struct Kernel {
  log::Ref name = log::kNone;
  bool chosen = false;      // By sync mode's selector.
  bool collective = false;  // It waits for peers, which this thread may have yet to launch.
  std::atomic<bool> exempt = false;
};

// The kernels that have been launched. Thread-safe.
class KernelTable {
 public:
  KernelTable(KernelNames& names, log::HeapWriter& heap, const Selector& selector)
      : names_(names), heap_(heap), selector_(selector) {}

  // Null if nothing is known of this handle yet.
  Kernel* Find(Address handle);
  Kernel* Add(Address handle, const std::string& name);

 private:
  KernelNames& names_;
  log::HeapWriter& heap_;
  const Selector& selector_;
  std::mutex mutex_;
  uint64_t generation_ = 0;
  std::unordered_map<Address, Kernel*> by_handle_;
  std::unordered_map<std::string, Kernel> by_name_;
};

}  // namespace gpuguard::guard

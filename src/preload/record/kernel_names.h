#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/call.h"

namespace gpuguard::preload {

// Which handle stands for which kernel. It is filled before any log exists, by tens of thousands
// of calls, and a forked child inherits it. Thread-safe.
class KernelNames {
 public:
  // A call that registers a host stub, fetches a kernel by name, or gives one a second handle.
  void Learn(const Call& call);
  void ForgetModule(Address module);
  std::optional<std::string> Find(Address handle);
  // Whether it is the host function that a kernel was registered under.
  bool IsStub(Address handle);
  // Whether it is a CUfunction, and not a CUkernel; nothing if that was not seen.
  std::optional<bool> IsFunction(Address handle);
  // 0 if unknown.
  Address ModuleOf(Address handle);

  // Changes whenever a handle may have come to mean another kernel.
  uint64_t generation() const { return generation_; }
  std::mutex& mutex() { return mutex_; }

 private:
  struct Entry {
    const char* borrowed = nullptr;  // Registered names live as long as their module.
    std::string copied;
    Address module = 0;
    bool is_stub = false;
    bool is_function = false;
  };

  std::mutex mutex_;
  std::unordered_map<Address, Entry> entries_;
  std::unordered_map<Address, std::vector<Address>> modules_;
  std::atomic<uint64_t> generation_ = 0;
};

}  // namespace gpuguard::preload

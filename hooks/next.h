#pragma once

#include <atomic>

#include "hooks/provider.h"

namespace gpuguard::hooks {

// The C library's function, or another preload's, that the host would have called without us.
template <class Function>
struct Next {
  Function* Get() {
    if (found == nullptr) found = InAnyLibrary(name, "");
    return reinterpret_cast<Function*>(found.load());
  }

  const char* name;
  std::atomic<void*> found = nullptr;
};

// For a constructor: the search is not safe in a signal handler, or after a fork.
void FindEarly(auto&... functions) { (functions.Get(), ...); }

}  // namespace gpuguard::hooks

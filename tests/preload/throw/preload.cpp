// Stands in for libgpuguard.so: one allocation hook that always fails, prints what FindCatcher
// says, and throws whenever that is allowed.
#include <cstdio>

#include "preload/throw/throw.h"

namespace gpuguard::unwind {
namespace {

constexpr const char* kOutcomeNames[] = {"specific",    "generic",   "no-handler",    "noexcept",
                                         "interpreter", "in-flight", "no-cxx-runtime"};
constexpr AllocationFailure kFailure{4096, "TestAllocate", 1, 1};

Catcher Ask(void* caller, const std::type_info* type) {
  const Catcher catcher = FindCatcher(reinterpret_cast<uintptr_t>(caller), type);
  printf(" said:%s depth:%zu", kOutcomeNames[static_cast<int>(catcher.outcome)], catcher.depth);
  fflush(stdout);
  return catcher;
}

bool MayThrow(void* caller, const std::type_info* type) {
  return Ask(caller, type).runtime != nullptr;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int TestAllocate(OomHandler handler,
                                                           detail::Invoker invoke) {
  void* caller = __builtin_return_address(0);
  if (handler != nullptr) {
    invoke(handler, kFailure, MayThrow, caller);
  } else if (const Catcher catcher = Ask(caller, nullptr); catcher.runtime != nullptr) {
    ThrowOutOfMemory(catcher, kFailure, "out of GPU memory");
  }
  return 2;
}

}  // namespace gpuguard::unwind

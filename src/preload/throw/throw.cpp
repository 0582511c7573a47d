#include "preload/throw/throw.h"

#include <cstring>

#include "preload/throw/host_runtime.h"

namespace gpuguard::unwind {

void ThrowOutOfMemory(const Catcher& catcher, const AllocationFailure& failure,
                      const char* message) {
  const HostRuntime& runtime = *catcher.runtime;
  auto* object = static_cast<ThrownObject*>(runtime.allocate_exception(sizeof(ThrownObject)));
  *object = {&runtime.vtable.destroy, failure, {}};
  memcpy(object->message, message, strnlen(message, sizeof object->message - 1));
  runtime.throw_exception(object, &runtime.type, nullptr);
  __builtin_unreachable();
}

}  // namespace gpuguard::unwind

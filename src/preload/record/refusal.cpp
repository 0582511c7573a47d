#include "preload/record/refusal.h"

#include "base/status.h"
#include "base/text.h"
#include "preload/record/gpu.h"

namespace gpuguard::preload {

bool LeaveOutOfMemory(const Call& call, ThreadState& thread) {
  if (!call.gpu->ProvokeInvalidValue(call)) return false;
  if (call.api->layer == Layer::kDriver) return true;
  thread.last_error.refused_by = call.api->vendor;
  ExpectsNoError() = false;
  return true;
}

void FollowRefusal(const Call& call, ThreadState& thread) {
  const log::Event& event = thread.event;
  if (thread.last_error.refused_by != event.vendor || call.api->layer != Layer::kRuntime) return;
  const bool is_refusal =
      event.status == kOutOfMemory && (event.flags & (log::kRefused | log::kInjected)) != 0;
  const bool stays = event.op == Op::kLastError
                         ? event.status == kOutOfMemory && Contains(call.api->name, "Peek")
                         : event.status == kSuccess || event.status == kNotReady || is_refusal;
  if (!stays) thread.last_error.refused_by.reset();
}

}  // namespace gpuguard::preload

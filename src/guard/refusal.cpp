#include "guard/refusal.h"

#include "diagnose/errors.h"
#include "guard/gpu.h"
#include "support/text.h"

namespace gpuguard::guard {

bool LeaveOutOfMemory(const Call& call, ThreadState& thread) {
  if (!call.gpu->ProvokeInvalidValue(call)) return false;
  if (call.api->layer == Layer::kDriver) return true;
  thread.last_error.refused_by = call.api->vendor;
  // So that the next calls take the full path.
  ExpectsNoError() = false;
  thread.settled_stamp = 0;
  return true;
}

void FollowRefusal(const Call& call, ThreadState& thread) {
  const log::Event& event = thread.event;
  if (thread.last_error.refused_by != event.vendor || call.api->layer != Layer::kRuntime) return;
  const bool is_refusal = event.status == diagnose::kOutOfMemory &&
                          (event.flags & (log::kRefused | log::kInjected)) != 0;
  const bool stays =
      event.op == log::Op::kLastError
          ? event.status == diagnose::kOutOfMemory && Contains(call.api->name, "Peek")
          : event.status == diagnose::kSuccess || event.status == diagnose::kNotReady || is_refusal;
  if (!stays) thread.last_error.refused_by.reset();
}

}  // namespace gpuguard::guard

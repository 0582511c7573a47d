#pragma once

#include "preload/record/host_thread.h"
#include "preload/record/thread_state.h"

// Puts out-of-memory into the last error, for a call that we refuse, or whose error we have wiped.
//
// Only the runtime can set its last error, and it gives out-of-memory only for an oversized
// request, which can succeed and hang the machine. So it is made to give an invalid value, and that
// is read as out-of-memory for as long as it stays there.
namespace gpuguard::preload {

// False if that cannot be done.
bool LeaveOutOfMemory(const Call& call, ThreadState& thread);

// Whether `call` reads a last error in which an invalid value stands for out-of-memory.
inline bool ReadsRefusal(const Call& call, const ThreadState& thread) {
  return call.api->op == Op::kLastError && thread.last_error.refused_by == call.api->vendor;
}

// `thread.event` has returned, and may have cleared or replaced that error.
void FollowRefusal(const Call& call, ThreadState& thread);

}  // namespace gpuguard::preload

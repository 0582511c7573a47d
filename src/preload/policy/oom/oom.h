#pragma once

#include "preload/policy/oom/oom_rule.h"
#include "preload/record/session.h"

// Follows each allocation failure until it is recovered or has to be printed.
namespace gpuguard::preload {

// `thread.event` is the call that failed.
void NoteFailure(Session& session, const Call& call, ThreadState& thread, const Ruling& ruling);
// An allocation succeeded: if it is a retry, the failure is forgotten.
void NoteAllocation(Session& session, const Call& call, ThreadState& thread);
// Takes every call that is no allocation, since the driver can run out of memory in any.
void NoteOtherCall(Session& session, const Call& call, ThreadState& thread);
// Prints the failure of `call`, which is about to leave as an exception.
void NoteThrow(Session& session, const Call& call, ThreadState& thread, log::OomOutcome outcome);
// The thread launches something, so its failures are unrecovered.
void GiveUpOnRetries(Session& session, ThreadState& thread);
// The process exits, so every thread's are.
void GiveUpOnAllRetries(Session& session, ThreadState& thread);

}  // namespace gpuguard::preload

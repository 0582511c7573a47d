#pragma once

#include "preload/record/session.h"

// Writes one call into the log, and applies what it proves. `thread.event` is the record.
namespace gpuguard::preload {

// Gathers all that is known before the call: site, kernel, context and stream.
void Describe(Session& session, const Call& call, ThreadState& thread);
void RecordEntry(Session& session, const Call& call, ThreadState& thread);
void RecordReturn(Session& session, const Call& call, ThreadState& thread, int status);
// Makes no event, and only notes that the thread is waiting.
void RecordKernelLoad(Session& session, const Call& call, ThreadState& thread);

// In place of the first three, for a call that needs nothing but recording; they make no system
// call. The first does nothing, and is false, unless the call's site and kernel are known. The
// second is for a success, and asks the vendor only about the pointers of a blocking copy.
bool RecordRoutineEntry(Session& session, const Call& call, ThreadState& thread);
void RecordRoutineReturn(Session& session, const Call& call, ThreadState& thread);

}  // namespace gpuguard::preload

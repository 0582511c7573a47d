#pragma once

#include "guard/session.h"

// Writes one call into the log, and applies what it proves. `thread.event` is the record.
namespace gpuguard::guard {

// Gathers all that is known before the call: site, kernel, context and stream.
void Describe(Session& session, const Call& call, ThreadState& thread);
void RecordEntry(Session& session, const Call& call, ThreadState& thread);
void RecordReturn(Session& session, const Call& call, ThreadState& thread, int status);
// Makes no event, and only notes that the thread is waiting.
void RecordKernelLoad(Session& session, const Call& call, ThreadState& thread);

}  // namespace gpuguard::guard

#pragma once

#include "preload/record/session.h"

// Writes one call into the log, and applies what it proves. `thread.event` is the record. Work that
// the thread has submitted before, from the same site to the same stream, waits for no other
// thread.
namespace gpuguard::preload {

// Gathers all that is known before the call: site, kernel, context and stream.
void Describe(Session& session, const Call& call, ThreadState& thread);
void RecordEntry(Session& session, const Call& call, ThreadState& thread);
void RecordReturn(Session& session, const Call& call, ThreadState& thread, int status);

// For work that was taken for captured, once it is known whether it ran.
void RecordWhetherItRan(Session& session, ThreadState& thread, bool ran);
// For something that is no call of the program's. It gets its sequence number.
void RecordOwnEvent(Session& session, ThreadState& thread, log::Event& event);
// Makes no event, and only notes that the thread is waiting.
void RecordKernelLoad(Session& session, const Call& call, ThreadState& thread);

void BeginThread(Session& session, ThreadState& thread);
void EndThread(Session& session, ThreadState& thread);

}  // namespace gpuguard::preload

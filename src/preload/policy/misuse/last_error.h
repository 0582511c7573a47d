#pragma once

#include "preload/policy/misuse/misuse_table.h"

// Follows each thread's last error: one that is read too late is stale, and that of a launch may be
// read and dropped, or never read. It goes by what the calls return, and so needs no vendor's
// rules.
namespace gpuguard::preload {

// `thread.event` has returned. A success matters only if `thread.last_error` is not empty.
void FollowLastError(Session& session, MisuseTable& table, const Call& call, ThreadState& thread);
// The program has asked for the text of an error, so it has noticed it.
void NoteErrorText(Session& session, MisuseTable& table, ThreadState& thread, int status);
// The process ends with status 0, on this thread.
void NoteSuccessfulExit(Session& session);

}  // namespace gpuguard::preload

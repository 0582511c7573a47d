#pragma once

#include "gpuguard/gpuguard.h"
#include "preload/record/session.h"

// The program's callbacks for findings. They run on a thread of their own, since the one that has
// the finding is inside a GPU call, may hold any lock, and must not be held up for long.
namespace gpuguard::preload {

// The scopes of labels and blocks never have this bit.
inline constexpr gpuguard_scope kListenerScope = gpuguard_scope{1} << 63;

gpuguard_scope AddListener(gpuguard_finding_callback callback, void* data, bool needs_gil);
void RemoveListener(gpuguard_scope scope) noexcept;
bool HasListeners() noexcept;
bool IsListenerThread() noexcept;

// Starts the callbacks, and frees `finding` after them.
void TellListeners(Session& session, gpuguard_finding* finding);
// Until they have returned or their time is up. Not at all if they are waiting for this thread.
void AwaitListeners(Session& session);
// Whether a callback is running that cannot go on while this thread holds Python's lock.
bool HoldsUpListeners() noexcept;

// Only for a thread whose process is ending: its caller may count on the lock not being let go.
// Gives what TakeBackGil needs.
void* GiveGilToListeners() noexcept;
void TakeBackGil(void* state) noexcept;

}  // namespace gpuguard::preload

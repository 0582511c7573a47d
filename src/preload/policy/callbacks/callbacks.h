#pragma once

#include "preload/record/host_thread.h"
#include "preload/record/session.h"

// A host callback that runs shows that its stream's earlier work has finished. Some servers never
// wait in any other way.
namespace gpuguard::preload {

// Has the callback that `call` queues pass through us first.
void WrapCallback(Session& session, const Call& call, ThreadState& thread, Change& change);
// `thread.event` has returned.
void AfterQueueingCallback(ThreadState& thread);

}  // namespace gpuguard::preload

#pragma once

#include "preload/record/session.h"

// Finds out which kernel a call is about, and copies its arguments into `thread.arguments`.
namespace gpuguard::preload {

// From what is known already; it asks the vendor nothing.
void RecallKernel(Session& session, const Call& call, ThreadState& thread);
// Asks for what is still missing, and says whether it has now got the arguments. A handle that was
// never seen is shown to the vendor only once that has `accepted` it.
bool LearnKernel(Session& session, const Call& call, ThreadState& thread, bool accepted);

}  // namespace gpuguard::preload

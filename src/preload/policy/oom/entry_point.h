#pragma once

#include "preload/record/thread_state.h"

// Finds the call that the program itself made, which beneath a static runtime is further out.
namespace gpuguard::preload {

// Only while `call` is in progress, and not from a stack of our own.
ProgramCall FindProgramCall(const Call& call, ThreadState& thread);

// A function of the static runtime that holds `inside`, which exports nothing; or null.
using ErrorGetter = int (*)();
ErrorGetter FindInStaticRuntime(uintptr_t inside, std::string_view name, ThreadState& thread);

}  // namespace gpuguard::preload

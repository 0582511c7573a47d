#pragma once

#include "model/call.h"

namespace gpuguard::hooks {

// CUDA has accepted `call`, which names a kernel. The first time in each context, this notes what
// a verdict needs to know of that kernel and could not ask after a fault.
void AfterCudaKernelCall(const Call& call) noexcept;

// These drop those notes, before a module is unloaded and after a call that may end a context.
void BeforeCudaUnload(Address module) noexcept;
void AfterCudaContextCall() noexcept;

// The program has changed the current context's limit.
void AfterStackLimitSet() noexcept;

}  // namespace gpuguard::hooks

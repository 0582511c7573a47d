#pragma once

#include "model/call.h"

namespace gpuguard::hooks {

// CUDA has accepted `call`, which names a kernel. The first time in each context, this notes what
// a verdict needs to know of that kernel and could not ask after a fault.
void AfterCudaKernelCall(const Call& call) noexcept;

// The program has changed the current context's limit.
void AfterStackLimitSet() noexcept;

}  // namespace gpuguard::hooks

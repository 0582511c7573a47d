#pragma once

namespace gpuguard::hooks {

// `init` is the driver's cuInit, which has succeeded. The first time, this arms the core dump that
// GPUGUARD_COREDUMP asks for: the driver can be told neither earlier, nor once it has a context.
void AfterCudaInit(const void* init) noexcept;

}  // namespace gpuguard::hooks

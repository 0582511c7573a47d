#pragma once

#include <cstdint>

namespace gpuguard::hooks {

// The driver has returned `status` to `caller`. If that is a static runtime, whose
// cudaGetErrorString no hook can see, this puts the verdict into its table of texts.
void AddVerdictToStaticRuntime(uintptr_t caller, int status) noexcept;

}  // namespace gpuguard::hooks

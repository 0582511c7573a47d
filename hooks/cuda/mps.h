#pragma once

namespace gpuguard::hooks {

// Whether the device's contexts are shared through NVIDIA's Multi-Process Service. `anchor` is any
// function of the driver.
bool IsUnderMps(const void* anchor, int device);

}  // namespace gpuguard::hooks

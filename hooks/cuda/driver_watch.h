#pragma once

// Overhears what libcuda learns of a fault: the kernel driver's reply, and the text of an assert.
namespace gpuguard::hooks {

// Sends that library's own calls of ioctl and stdio through us; nobody else's are affected.
// `anchor` is any function of it. Call this once.
void WatchDriver(const void* anchor);

}  // namespace gpuguard::hooks

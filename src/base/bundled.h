#pragma once

// A pip install has a copy of libdw beside the library and the command. It has a name of its own,
// so that a host that later loads the real one does not get ours.
namespace gpuguard {

inline constexpr char kBundledLibdw[] = "libgpuguard-dw.so";

// A handle from dlopen, or null. The caller keeps dlerror.
void* OpenBundled(const char* name) noexcept;

}  // namespace gpuguard

#pragma once

// A pip install has copies of libunwind and libdw beside the library and the command. They have
// names of their own, so that a host that later loads the real ones does not get ours.
namespace gpuguard {

inline constexpr char kBundledLibunwind[] = "libgpuguard-unwind.so";
inline constexpr char kBundledLibdw[] = "libgpuguard-dw.so";

// A handle from dlopen, or null. The caller keeps dlerror.
void* OpenBundled(const char* name) noexcept;

}  // namespace gpuguard

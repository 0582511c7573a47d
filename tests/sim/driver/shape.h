// The shape of a simulated device: a small one of compute capability 8.0.
#pragma once

namespace gpuguard::sim {

inline constexpr int kArchitecture = 80;
inline constexpr int kMultiprocessors = 8;
inline constexpr int kMultiprocessorThreads = 2048;
inline constexpr int kMultiprocessorBlocks = 32;
inline constexpr int kMaxBlockThreads = 1024;
inline constexpr int kMaxBlockZ = 64;
inline constexpr int kMaxGridYZ = 65535;
inline constexpr int kDefaultSharedBytes = 48 << 10;
inline constexpr int kMaxSharedBytes = 163 << 10;
inline constexpr int kPitchAlignment = 512;
inline constexpr int kGreatestPriority = -5;

}  // namespace gpuguard::sim

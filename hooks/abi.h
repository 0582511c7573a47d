#pragma once

#include <cstddef>
#include <cstdint>

#include "guard/call.h"

// Stand-ins for the vendors' types, so that the product builds without their headers. Any pointer
// that a hook does not follow is an Address. Of a struct that is passed by pointer, only the start
// is mirrored. The tests hold all of this against the real headers.
namespace gpuguard::hooks {

using guard::Address;

struct Dim3 {
  uint32_t x, y, z;
};

struct Extent {
  size_t width, height, depth;
};

struct PitchedPtr {
  Address pointer;
  size_t pitch, width, height;
};

struct IpcHandle {
  char opaque[64];
};

struct MemLocation {
  int type, id;
};

// cudaLaunchConfig_t and hipLaunchConfig_t.
struct RuntimeLaunchConfig {
  Dim3 grid, block;
  size_t shared;
  Address stream;
};

// CUlaunchConfig and HIP_LAUNCH_CONFIG.
struct DriverLaunchConfig {
  Dim3 grid, block;
  uint32_t shared;
  Address stream;
};

// cudaMemcpy3DParms and hipMemcpy3DParms.
struct Copy3DParams {
  struct Side {
    Address array;
    Extent position;
    PitchedPtr linear;
  } from, to;
  Extent extent;
};

// CUDA_MEMCPY2D and hip_Memcpy2D.
struct Copy2DParams {
  struct Side {
    size_t x, y;
    int memory_type;
    Address host, device, array;
    size_t pitch;
  } from, to;
  size_t width, height;
};

// CUDA_MEMCPY3D and CUDA_MEMCPY3D_PEER.
struct DriverCopy3DParams {
  size_t sides[22];
  Extent extent;
};

// CUmemAllocationProp.
struct AllocationProperties {
  int type, handle_types;
  MemLocation location;
};

inline constexpr int kHostToDevice = 1;
inline constexpr int kDeviceToHost = 2;
inline constexpr int kLocationDevice = 1;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventRecordExternal = 1;
inline constexpr int kCaptureModeRelaxed = 2;
inline constexpr int kCaptureStatusNone = 0;
inline constexpr int kErrorNotInitialized = 3;

}  // namespace gpuguard::hooks

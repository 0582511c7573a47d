#pragma once

#include <cstddef>
#include <cstdint>

#include "base/vendor_abi.h"
#include "model/call.h"

// Stand-ins for the vendors' types, so that the product builds without their headers. Any pointer
// that a hook does not follow is an Address. Of a struct that is passed by pointer, only the start
// is mirrored. The tests hold all of this against the real headers.
namespace gpuguard::hooks {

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

// cudaLaunchAttribute, CUlaunchAttribute and hipLaunchAttribute. The rest is a union, whose members
// start with an event or an int.
struct LaunchAttribute {
  int id;
  Address event;
  size_t skipped[7];
};

// cudaLaunchConfig_t and hipLaunchConfig_t.
struct RuntimeLaunchConfig {
  Dim3 grid, block;
  size_t shared;
  Address stream;
  const LaunchAttribute* attributes;
  uint32_t attribute_count;
};

// CUlaunchConfig and HIP_LAUNCH_CONFIG.
struct DriverLaunchConfig {
  Dim3 grid, block;
  uint32_t shared;
  Address stream;
  const LaunchAttribute* attributes;
  uint32_t attribute_count;
};

// cudaGraphInstantiateParams and CUDA_GRAPH_INSTANTIATE_PARAMS.
struct InstantiateParams {
  uint64_t flags;
};

// hipGraphInstantiateParams.
struct HipInstantiateParams {
  Address skipped;
  uint64_t flags;
};

// CUctxCreateParams.
struct ContextParams {
  size_t skipped[2];
  Address graphics;
};

// cudaKernelNodeParams.
struct RuntimeKernelNode {
  Address kernel;
  Dim3 grid, block;
  uint32_t shared;
  Address arguments, extra;
};

// CUDA_KERNEL_NODE_PARAMS_v1.
struct DriverKernelNode {
  Address kernel;
  Dim3 grid, block;
  uint32_t shared;
  Address arguments, extra;
};

// hipKernelNodeParams.
struct HipKernelNode {
  Dim3 block;
  Address extra, kernel;
  Dim3 grid;
  Address arguments;
  uint32_t shared;
};

// cudaGraphNodeParams, CUgraphNodeParams and hipGraphNodeParams. `kernel` is one member of a union;
// that of a child graph starts with the graph, and that of an event record with the event.
struct RuntimeNode {
  int type, reserved[3];
  RuntimeKernelNode kernel;
};

struct DriverNode {
  int type, reserved[3];
  DriverKernelNode2 kernel;
};

struct HipNode {
  int type, reserved[3];
  HipKernelNode kernel;
};

// hipHostNodeParams.
struct HipHostNode {
  Address function;
  Address data;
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
  size_t skipped[22];
  Extent extent;
};

// cudaDeviceProp, and hipDeviceProp_t from ROCm 6 on.
struct DeviceProperties {
  size_t skipped[36];
  size_t total;
};

// hipDeviceProp_t before that.
struct OldDeviceProperties {
  size_t skipped[32];
  size_t total;
};

// CUmemAllocationProp.
struct AllocationProperties {
  int type, handle_types;
  MemLocation location;
};

// cudaMemAllocNodeParams, CUDA_MEM_ALLOC_NODE_PARAMS and hipMemAllocNodeParams.
struct AllocationNode {
  int type, handle_types;
  MemLocation location;
  size_t skipped[11];
  size_t bytes;
  Address block;
};

// cudaChannelFormatDesc and hipChannelFormatDesc, in bits.
struct Channels {
  int x, y, z, w;
};

// CUDA_ARRAY_DESCRIPTOR and HIP_ARRAY_DESCRIPTOR.
struct ArrayShape {
  size_t width, height;
  int format;
  uint32_t channels;
};

// CUDA_ARRAY3D_DESCRIPTOR and HIP_ARRAY3D_DESCRIPTOR.
struct Array3DShape {
  Extent extent;
  int format;
  uint32_t channels, flags;
};

inline constexpr int kHostToDevice = 1;
inline constexpr int kDeviceToDevice = 3;
inline constexpr int kByPointers = 4;
inline constexpr int kLocationDevice = 1;
inline constexpr int kLocationHost = 2;
inline constexpr int kLocationHostNode = 3;
inline constexpr int kLocationNearestHostNode = 4;
inline constexpr int kPointerDevice = 9;
inline constexpr unsigned kArrayLayered = 1;
inline constexpr unsigned kArrayCubemap = 4;
inline constexpr unsigned kArraySparse = 0x40;
inline constexpr unsigned kArrayDeferred = 0x80;
inline constexpr unsigned kEventRecordExternal = 1;
inline constexpr unsigned kEventInterprocess = 4;
inline constexpr int kAttributeProgrammatic = 6;
inline constexpr int kAttributeProgrammaticEvent = 7;
inline constexpr int kAttributeCompletionEvent = 12;
inline constexpr unsigned kAnyOrderLaunch = 1;
inline constexpr unsigned kInstantiateForDevice = 4;
inline constexpr int kDumpOnException = 1;
inline constexpr int kDumpFile = 5;
inline constexpr int kDumpFlags = 7;
inline constexpr int kFunctionSharedBytes = 1;
inline constexpr int kLimitStackSize = 0;
inline constexpr int kLimitDeviceSyncDepth = 3;
inline constexpr int kLimitDeviceLaunches = 4;
inline constexpr int kMpsEnabled = 133;
inline constexpr int kSmCount = 16;
inline constexpr int kBlocksPerSm = 106;
inline constexpr int kThreadsPerSm = 39;
inline constexpr int kSharedBytesPerSm = 81;
inline constexpr int kCaptureStatusNone = 0;
inline constexpr int kErrorInvalidValue = 1;
inline constexpr int kErrorNotInitialized = 3;
inline constexpr int kErrorAlreadyPinned = 712;
inline constexpr int kErrorNotSupported = 801;
inline constexpr int kPointerContext = 1;
inline constexpr int kPointerMemoryType = 2;
inline constexpr int kPointerRangeStart = 11;
inline constexpr int kPointerRangeSize = 12;
inline constexpr int kPointerCanBeShared = 10;
inline constexpr int kPointerPool = 17;
inline constexpr int kPinnedAllocation = 1;
inline constexpr int kDescriptorHandle = 1;
inline constexpr int kReadAndWrite = 3;
inline constexpr int kHasVirtualMemory = 102;
inline constexpr int kHasDescriptorHandles = 103;
inline constexpr int kHasRdmaToVirtualMemory = 110;
inline constexpr int kErrorInvalidContext = 201;
inline constexpr int kErrorMapFailed = 205;
inline constexpr int kPageableAccess = 88;
inline constexpr int kHipPageableAccess = 65;
// Before ROCm 5.3, HIP's are higher by one.
inline constexpr int kKernelNode = 0;
inline constexpr int kCopyNode = 1;
inline constexpr int kMemsetNode = 2;
inline constexpr int kChildNode = 4;
inline constexpr int kEmptyNode = 5;
inline constexpr int kEventRecordNode = 7;
inline constexpr int kAllocNode = 10;
inline constexpr int kFreeNode = 11;
inline constexpr int kBatchNode = 12;

}  // namespace gpuguard::hooks

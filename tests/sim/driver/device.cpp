// What the simulated devices say about themselves.
#include <cstdio>
#include <cstring>

#include "tests/sim/driver/context.h"
#include "tests/sim/driver/shape.h"
#include "tests/sim/model/options.h"

namespace gpuguard::sim {
namespace {

// A feature that is not listed is absent.
int Attribute(CUdevice_attribute attribute, int device) {
#define SIM_IS(name, value) \
  { CU_DEVICE_ATTRIBUTE_##name, value }
  const std::pair<CUdevice_attribute, int> values[] = {
      SIM_IS(COMPUTE_CAPABILITY_MAJOR, kArchitecture / 10),
      SIM_IS(COMPUTE_CAPABILITY_MINOR, kArchitecture % 10),
      SIM_IS(MULTIPROCESSOR_COUNT, kMultiprocessors),
      SIM_IS(WARP_SIZE, 32),
      SIM_IS(MAX_THREADS_PER_BLOCK, kMaxBlockThreads),
      SIM_IS(MAX_THREADS_PER_MULTIPROCESSOR, kMultiprocessorThreads),
      SIM_IS(MAX_BLOCKS_PER_MULTIPROCESSOR, kMultiprocessorBlocks),
      SIM_IS(MAX_BLOCK_DIM_X, kMaxBlockThreads),
      SIM_IS(MAX_BLOCK_DIM_Y, kMaxBlockThreads),
      SIM_IS(MAX_BLOCK_DIM_Z, kMaxBlockZ),
      SIM_IS(MAX_GRID_DIM_X, INT32_MAX),
      SIM_IS(MAX_GRID_DIM_Y, kMaxGridYZ),
      SIM_IS(MAX_GRID_DIM_Z, kMaxGridYZ),
      SIM_IS(MAX_SHARED_MEMORY_PER_BLOCK, kDefaultSharedBytes),
      SIM_IS(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, kMaxSharedBytes),
      SIM_IS(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, kMaxSharedBytes + 1024),
      SIM_IS(MAX_REGISTERS_PER_BLOCK, 65536),
      SIM_IS(MAX_REGISTERS_PER_MULTIPROCESSOR, 65536),
      SIM_IS(TOTAL_CONSTANT_MEMORY, 65536),
      SIM_IS(MAX_PITCH, INT32_MAX),
      SIM_IS(TEXTURE_ALIGNMENT, kPitchAlignment),
      SIM_IS(CLOCK_RATE, 1'000'000),
      SIM_IS(MEMORY_CLOCK_RATE, 1'000'000),
      SIM_IS(GLOBAL_MEMORY_BUS_WIDTH, 4096),
      SIM_IS(L2_CACHE_SIZE, 32 << 20),
      SIM_IS(PCI_BUS_ID, device + 1),
      SIM_IS(ASYNC_ENGINE_COUNT, 2),
      SIM_IS(CONCURRENT_KERNELS, 1),
      SIM_IS(UNIFIED_ADDRESSING, 1),
      SIM_IS(CAN_MAP_HOST_MEMORY, 1),
      SIM_IS(HOST_REGISTER_SUPPORTED, 1),
      SIM_IS(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1),
      SIM_IS(PAGEABLE_MEMORY_ACCESS, GetOptions().pageable),
      SIM_IS(PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, GetOptions().coherent),
      SIM_IS(INTEGRATED, GetOptions().integrated),
      SIM_IS(MPS_ENABLED, GetOptions().mps),
      SIM_IS(IPC_EVENT_SUPPORTED, 1),
      SIM_IS(MANAGED_MEMORY, 1),
      SIM_IS(CONCURRENT_MANAGED_ACCESS, 1),
      SIM_IS(STREAM_PRIORITIES_SUPPORTED, 1),
      SIM_IS(COOPERATIVE_LAUNCH, 1),
      SIM_IS(CAN_USE_64_BIT_STREAM_MEM_OPS, 1),
      SIM_IS(CAN_USE_STREAM_WAIT_VALUE_NOR, 1),
      SIM_IS(MEMORY_POOLS_SUPPORTED, 1),
      SIM_IS(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1),
      SIM_IS(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 1),
  };
#undef SIM_IS
  Require(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX);
  for (const auto& [known, value] : values) {
    if (known == attribute) return value;
  }
  return 0;
}

void FillUuid(CUuuid* uuid, CUdevice device) {
  std::memset(Out(uuid).bytes, 0x51, sizeof uuid->bytes);
  uuid->bytes[sizeof uuid->bytes - 1] = static_cast<char>(CheckDevice(device));
}

}  // namespace

extern "C" {

CUresult cuDriverGetVersion(int* version) {
  Trace(__func__);
  const int chosen = GetOptions().driver_version;
  OutIfWanted(version, chosen != 0 ? chosen : CUDA_VERSION);
  return version != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int* count) {
  return Query(__func__, [&] { Out(count) = GetOptions().devices; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return Query(__func__, [&] { Out(device) = CheckDevice(ordinal); });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return Query(__func__, [&] {
    CheckDevice(device);
    std::snprintf(&Out(name), size, "Simulated GPU");
  });
}

CUresult cuDeviceGetPCIBusId(char* id, int size, CUdevice device) {
  return Query(__func__,
               [&] { std::snprintf(&Out(id), size, "0000:%02x:00.0", CheckDevice(device) + 1); });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return Query(__func__, [&] { FillUuid(uuid, device); });
}

#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return Query(__func__, [&] { FillUuid(uuid, device); });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return Query(__func__, [&] {
    CheckDevice(device);
    Out(bytes) = GetOptions().memory;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return Query(__func__, [&] { Out(value) = Attribute(attribute, CheckDevice(device)); });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return Query(__func__, [&] { Out(can) = CheckDevice(device) != CheckDevice(peer); });
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return Call(__func__, [&] {
    OutIfWanted(least, 0);
    OutIfWanted(greatest, kGreatestPriority);
  });
}

// No message is ever logged.
CUresult cuLogsRegisterCallback(CUlogsCallback callback, void* /*data*/,
                                CUlogsCallbackHandle* handle) {
  if (callback == nullptr) return CUDA_ERROR_INVALID_VALUE;
  OutIfWanted(handle, reinterpret_cast<CUlogsCallbackHandle>(callback));
  return CUDA_SUCCESS;
}

CUresult cuLogsUnregisterCallback(CUlogsCallbackHandle handle) {
  return handle != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // extern "C"
}  // namespace gpuguard::sim

#include "tests/sim/runtime/instance.h"

namespace gpuguard::sim {
namespace {

int Describe(const Driver& cu, cudaDeviceProp& properties, int device) {
  properties = {};
  SIM_TRY(cu.DeviceGetName(properties.name, sizeof properties.name, device));
  SIM_TRY(cu.DeviceGetUuid(&properties.uuid, device));
  SIM_TRY(cu.DeviceTotalMem(&properties.totalGlobalMem, device));
  const auto get = [&](CUdevice_attribute attribute) {
    int value = 0;
    cu.DeviceGetAttribute(&value, attribute, device);
    return value;
  };
#define SIM_GET(member, attribute) properties.member = get(CU_DEVICE_ATTRIBUTE_##attribute)
  SIM_GET(major, COMPUTE_CAPABILITY_MAJOR);
  SIM_GET(minor, COMPUTE_CAPABILITY_MINOR);
  SIM_GET(multiProcessorCount, MULTIPROCESSOR_COUNT);
  SIM_GET(warpSize, WARP_SIZE);
  SIM_GET(maxThreadsPerBlock, MAX_THREADS_PER_BLOCK);
  SIM_GET(maxThreadsPerMultiProcessor, MAX_THREADS_PER_MULTIPROCESSOR);
  SIM_GET(maxBlocksPerMultiProcessor, MAX_BLOCKS_PER_MULTIPROCESSOR);
  SIM_GET(maxThreadsDim[0], MAX_BLOCK_DIM_X);
  SIM_GET(maxThreadsDim[1], MAX_BLOCK_DIM_Y);
  SIM_GET(maxThreadsDim[2], MAX_BLOCK_DIM_Z);
  SIM_GET(maxGridSize[0], MAX_GRID_DIM_X);
  SIM_GET(maxGridSize[1], MAX_GRID_DIM_Y);
  SIM_GET(maxGridSize[2], MAX_GRID_DIM_Z);
  SIM_GET(sharedMemPerBlock, MAX_SHARED_MEMORY_PER_BLOCK);
  SIM_GET(sharedMemPerBlockOptin, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  SIM_GET(sharedMemPerMultiprocessor, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  SIM_GET(regsPerBlock, MAX_REGISTERS_PER_BLOCK);
  SIM_GET(regsPerMultiprocessor, MAX_REGISTERS_PER_MULTIPROCESSOR);
  SIM_GET(totalConstMem, TOTAL_CONSTANT_MEMORY);
  SIM_GET(memPitch, MAX_PITCH);
  SIM_GET(textureAlignment, TEXTURE_ALIGNMENT);
  SIM_GET(memoryBusWidth, GLOBAL_MEMORY_BUS_WIDTH);
  SIM_GET(l2CacheSize, L2_CACHE_SIZE);
  SIM_GET(pciBusID, PCI_BUS_ID);
  SIM_GET(asyncEngineCount, ASYNC_ENGINE_COUNT);
  SIM_GET(concurrentKernels, CONCURRENT_KERNELS);
  SIM_GET(unifiedAddressing, UNIFIED_ADDRESSING);
  SIM_GET(canMapHostMemory, CAN_MAP_HOST_MEMORY);
  SIM_GET(hostRegisterSupported, HOST_REGISTER_SUPPORTED);
  SIM_GET(canUseHostPointerForRegisteredMem, CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM);
  SIM_GET(integrated, INTEGRATED);
  SIM_GET(pageableMemoryAccessUsesHostPageTables, PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES);
  SIM_GET(managedMemory, MANAGED_MEMORY);
  SIM_GET(concurrentManagedAccess, CONCURRENT_MANAGED_ACCESS);
  SIM_GET(streamPrioritiesSupported, STREAM_PRIORITIES_SUPPORTED);
  SIM_GET(cooperativeLaunch, COOPERATIVE_LAUNCH);
  SIM_GET(memoryPoolsSupported, MEMORY_POOLS_SUPPORTED);
#undef SIM_GET
  return 0;
}

}  // namespace

extern "C" {

cudaError_t cudaRuntimeGetVersion(int* version) {
  if (version == nullptr) return Finish(cudaErrorInvalidValue);
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  if (version == nullptr) return Finish(cudaErrorInvalidValue);
  *version = 0;
  return Finish(
      Start() == cudaErrorInsufficientDriver ? 0 : GetDriver(false).DriverGetVersion(version));
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (count != nullptr) *count = 0;
  return CallWithoutContext([&](const Driver& cu) { return cu.DeviceGetCount(count); });
}

cudaError_t cudaGetDevice(int* device) {
  return CallWithoutContext([&](const Driver&) { return CurrentDevice(device); });
}

cudaError_t cudaSetDevice(int device) {
  return CallWithoutContext([&](const Driver& cu) -> int {
    CUcontext context = nullptr;
    SIM_TRY(PrimaryContext(device, &context));
    return cu.CtxSetCurrent(context);
  });
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return CallWithoutContext([&](const Driver& cu) -> int {
    int device = 0;
    SIM_TRY(CurrentDevice(&device));
    return cu.DevicePrimaryCtxSetFlags(device, flags);
  });
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return Forward(&Driver::CtxSetLimit, static_cast<CUlimit>(limit), value);
}

cudaError_t cudaDeviceReset() {
  return CallWithoutContext([&](const Driver& cu) -> int {
    int device = 0;
    SIM_TRY(CurrentDevice(&device));
    return cu.DevicePrimaryCtxReset(device);
  });
}

cudaError_t cudaDeviceSynchronize() {
#if CUDA_VERSION >= 13000
  return Forward(&Driver::CtxSynchronize, nullptr);
#else
  return Forward(&Driver::CtxSynchronize);
#endif
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  if (properties == nullptr) return Finish(cudaErrorInvalidValue);
  return CallWithoutContext([&](const Driver& cu) { return Describe(cu, *properties, device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return CallWithoutContext([&](const Driver& cu) {
    return cu.DeviceGetAttribute(value, static_cast<CUdevice_attribute>(attribute), device);
  });
}

cudaError_t cudaDeviceGetPCIBusId(char* id, int size, int device) {
  return CallWithoutContext(
      [&](const Driver& cu) { return cu.DeviceGetPCIBusId(id, size, device); });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return CallWithoutContext(
      [&](const Driver& cu) { return cu.DeviceCanAccessPeer(can, device, peer); });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return Call([&](const Driver& cu) -> int {
    CUcontext context = nullptr;
    SIM_TRY(PrimaryContext(peer, &context));
    return cu.CtxEnablePeerAccess(context, flags);
  });
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  return Call([&](const Driver& cu) -> int {
    CUcontext context = nullptr;
    SIM_TRY(PrimaryContext(peer, &context));
    return cu.CtxDisablePeerAccess(context);
  });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return Forward(&Driver::CtxGetStreamPriorityRange, least, greatest);
}

}  // extern "C"
}  // namespace gpuguard::sim

#include "tests/sim/runtime/instance.h"

namespace gpuguard::sim {
namespace {

CUDA_ARRAY3D_DESCRIPTOR ArrayShape(const cudaChannelFormatDesc& format, cudaExtent extent,
                                   unsigned flags) {
  // Only the width of a channel matters here.
  const CUarray_format channel = format.x == 8    ? CU_AD_FORMAT_UNSIGNED_INT8
                                 : format.x == 16 ? CU_AD_FORMAT_UNSIGNED_INT16
                                                  : CU_AD_FORMAT_UNSIGNED_INT32;
  const unsigned channels = (format.x > 0) + (format.y > 0) + (format.z > 0) + (format.w > 0);
  return {extent.width, extent.height, extent.depth, channel, channels, flags};
}

cudaError_t CreateArray(cudaArray_t* array, const cudaChannelFormatDesc* format, cudaExtent extent,
                        unsigned flags) {
  if (format == nullptr) return Finish(cudaErrorInvalidValue);
  const CUDA_ARRAY3D_DESCRIPTOR shape = ArrayShape(*format, extent, flags);
  return Forward(&Driver::Array3DCreate, reinterpret_cast<CUarray*>(array), &shape);
}

// The runtime, unlike the driver, accepts a request for nothing.
cudaError_t AllocateNothing(void** pointer) {
  if (pointer == nullptr) return Finish(cudaErrorInvalidValue);
  *pointer = nullptr;
  return Finish(StartContext());
}

}  // namespace

extern "C" {

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return Forward(&Driver::MemGetInfo, free, total);
}

cudaError_t cudaMalloc(void** pointer, size_t size) {
  if (size == 0) return AllocateNothing(pointer);
  return Forward(&Driver::MemAlloc, As<CUdeviceptr>(pointer), size);
}

cudaError_t cudaMallocManaged(void** pointer, size_t size, unsigned flags) {
  if (size == 0) return AllocateNothing(pointer);
  return Forward(&Driver::MemAllocManaged, As<CUdeviceptr>(pointer), size, flags);
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  if (width == 0 || height == 0) return AllocateNothing(pointer);
  return Forward(&Driver::MemAllocPitch, As<CUdeviceptr>(pointer), pitch, width, height, 4);
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* block, cudaExtent extent) {
  if (block == nullptr) return Finish(cudaErrorInvalidValue);
  block->xsize = extent.width;
  block->ysize = extent.height;
  return Forward(&Driver::MemAllocPitch, As<CUdeviceptr>(&block->ptr), &block->pitch, extent.width,
                 extent.height * extent.depth, 4);
}

cudaError_t cudaFree(void* pointer) { return Forward(&Driver::MemFree, Address(pointer)); }

cudaError_t cudaMallocHost(void** pointer, size_t size) {
  return Forward(&Driver::MemHostAlloc, pointer, size, 0);
}

cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned flags) {
  return Forward(&Driver::MemHostAlloc, pointer, size, flags);
}

cudaError_t cudaFreeHost(void* pointer) { return Forward(&Driver::MemFreeHost, pointer); }

cudaError_t cudaHostRegister(void* pointer, size_t size, unsigned flags) {
  return Forward(&Driver::MemHostRegister, pointer, size, flags);
}

cudaError_t cudaHostUnregister(void* pointer) {
  return Forward(&Driver::MemHostUnregister, pointer);
}

cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned flags) {
  return Forward(&Driver::MemHostGetDevicePointer, As<CUdeviceptr>(device), host, flags);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* out, const void* pointer) {
  if (out == nullptr) return Finish(cudaErrorInvalidValue);
  CUpointer_attribute attributes[] = {
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
      CU_POINTER_ATTRIBUTE_HOST_POINTER};
  unsigned managed = 0;
  void* values[] = {&out->type, &managed, &out->device, &out->devicePointer, &out->hostPointer};
  const cudaError_t error =
      Forward(&Driver::PointerGetAttributes, 5, attributes, values, Address(pointer));
  if (managed != 0) out->type = cudaMemoryTypeManaged;
  return error;
}

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w,
                                            cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}

cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* format, size_t width,
                            size_t height, unsigned flags) {
  return CreateArray(array, format, {width, height, 0}, flags);
}

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* format,
                              cudaExtent extent, unsigned flags) {
  return CreateArray(array, format, extent, flags);
}

cudaError_t cudaFreeArray(cudaArray_t array) {
  if (array == nullptr) return Finish(StartContext());
  return Forward(&Driver::ArrayDestroy, reinterpret_cast<CUarray>(array));
}

cudaError_t cudaMallocMipmappedArray(cudaMipmappedArray_t* array,
                                     const cudaChannelFormatDesc* format, cudaExtent extent,
                                     unsigned levels, unsigned flags) {
  if (format == nullptr) return Finish(cudaErrorInvalidValue);
  const CUDA_ARRAY3D_DESCRIPTOR shape = ArrayShape(*format, extent, flags);
  return Forward(&Driver::MipmappedArrayCreate, reinterpret_cast<CUmipmappedArray*>(array), &shape,
                 levels);
}

cudaError_t cudaFreeMipmappedArray(cudaMipmappedArray_t array) {
  if (array == nullptr) return Finish(StartContext());
  return Forward(&Driver::MipmappedArrayDestroy, reinterpret_cast<CUmipmappedArray>(array));
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  return Forward(&Driver::IpcGetMemHandle, As<CUipcMemHandle>(handle), Address(pointer));
}

cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned flags) {
  return Forward(&Driver::IpcOpenMemHandle, As<CUdeviceptr>(pointer),
                 __builtin_bit_cast(CUipcMemHandle, handle), flags);
}

cudaError_t cudaIpcCloseMemHandle(void* pointer) {
  return Forward(&Driver::IpcCloseMemHandle, Address(pointer));
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return Forward(&Driver::DeviceGetDefaultMemPool, pool, device);
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int device) {
  return Forward(&Driver::DeviceGetMemPool, pool, device);
}

cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t pool) {
  return Forward(&Driver::DeviceSetMemPool, device, pool);
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return Forward(&Driver::MemPoolCreate, pool, As<const CUmemPoolProps>(properties));
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  return Forward(&Driver::MemPoolDestroy, pool);
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t kept) {
  return Forward(&Driver::MemPoolTrimTo, pool, kept);
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return Forward(&Driver::MemPoolSetAttribute, pool, static_cast<CUmemPool_attribute>(attribute),
                 value);
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return Forward(&Driver::MemPoolGetAttribute, pool, static_cast<CUmemPool_attribute>(attribute),
                 value);
}

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc* rules, size_t count) {
  return Forward(&Driver::MemPoolSetAccess, pool, As<const CUmemAccessDesc>(rules), count);
}

}  // extern "C"
}  // namespace gpuguard::sim

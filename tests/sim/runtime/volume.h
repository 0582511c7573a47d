// Copies of up to three dimensions, as the runtime and the driver describe them.
#pragma once

#include "tests/sim/runtime/instance.h"

namespace gpuguard::sim {

inline CUmemorytype TypeOf(cudaArray_t array, bool on_device) {
  if (array != nullptr) return CU_MEMORYTYPE_ARRAY;
  return on_device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_UNIFIED;
}

// Widths and positions count an array's elements, and otherwise bytes.
inline size_t ElementBytes(const Driver& cu, cudaArray_t array) {
  CUDA_ARRAY3D_DESCRIPTOR shape{};
  if (array == nullptr || cu.Array3DGetDescriptor(&shape, reinterpret_cast<CUarray>(array)) != 0)
    return 1;
  const size_t channel = shape.Format == CU_AD_FORMAT_UNSIGNED_INT8    ? 1
                         : shape.Format == CU_AD_FORMAT_UNSIGNED_INT16 ? 2
                                                                       : 4;
  return channel * shape.NumChannels;
}

inline CUDA_MEMCPY3D DriverCopy(const Driver& cu, const cudaMemcpy3DParms* in) {
  const bool both = in->kind == cudaMemcpyDeviceToDevice;
  CUDA_MEMCPY3D copy{};
  copy.srcMemoryType = TypeOf(in->srcArray, both || in->kind == cudaMemcpyDeviceToHost);
  copy.srcArray = reinterpret_cast<CUarray>(in->srcArray);
  copy.srcDevice = Address(in->srcPtr.ptr);
  copy.srcPitch = in->srcPtr.pitch;
  copy.srcHeight = in->srcPtr.ysize;
  copy.srcXInBytes = in->srcPos.x * ElementBytes(cu, in->srcArray);
  copy.srcY = in->srcPos.y;
  copy.srcZ = in->srcPos.z;
  copy.dstMemoryType = TypeOf(in->dstArray, both || in->kind == cudaMemcpyHostToDevice);
  copy.dstArray = reinterpret_cast<CUarray>(in->dstArray);
  copy.dstDevice = Address(in->dstPtr.ptr);
  copy.dstPitch = in->dstPtr.pitch;
  copy.dstHeight = in->dstPtr.ysize;
  copy.dstXInBytes = in->dstPos.x * ElementBytes(cu, in->dstArray);
  copy.dstY = in->dstPos.y;
  copy.dstZ = in->dstPos.z;
  copy.WidthInBytes =
      in->extent.width * ElementBytes(cu, in->srcArray != nullptr ? in->srcArray : in->dstArray);
  copy.Height = in->extent.height;
  copy.Depth = in->extent.depth;
  return copy;
}

inline cudaMemcpy3DParms RuntimeCopy(const Driver& cu, const CUDA_MEMCPY3D& in) {
  const auto pointer = [](CUmemorytype type, const void* host, CUdeviceptr device) {
    return type == CU_MEMORYTYPE_HOST ? const_cast<void*>(host) : reinterpret_cast<void*>(device);
  };
  cudaMemcpy3DParms copy{};
  copy.srcArray = reinterpret_cast<cudaArray_t>(in.srcArray);
  copy.srcPtr = {pointer(in.srcMemoryType, in.srcHost, in.srcDevice), in.srcPitch, in.WidthInBytes,
                 in.srcHeight};
  copy.srcPos = {in.srcXInBytes / ElementBytes(cu, copy.srcArray), in.srcY, in.srcZ};
  copy.dstArray = reinterpret_cast<cudaArray_t>(in.dstArray);
  copy.dstPtr = {pointer(in.dstMemoryType, in.dstHost, in.dstDevice), in.dstPitch, in.WidthInBytes,
                 in.dstHeight};
  copy.dstPos = {in.dstXInBytes / ElementBytes(cu, copy.dstArray), in.dstY, in.dstZ};
  const size_t element = ElementBytes(cu, copy.srcArray != nullptr ? copy.srcArray : copy.dstArray);
  copy.extent = {in.WidthInBytes / element, in.Height, in.Depth};
  copy.kind = cudaMemcpyDefault;
  return copy;
}

inline cudaMemcpy3DParms Plane(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                               size_t width, size_t height, cudaMemcpyKind kind) {
  cudaMemcpy3DParms copy{};
  copy.dstPtr = {to, to_pitch, width, height};
  copy.srcPtr = {const_cast<void*>(from), from_pitch, width, height};
  copy.extent = {width, height, 1};
  copy.kind = kind;
  return copy;
}

}  // namespace gpuguard::sim

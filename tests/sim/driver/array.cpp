#include "tests/sim/driver/array.h"

#include <algorithm>

#include "tests/sim/driver/memory.h"

// Stands behind a CUmipmappedArray too, whose levels are only accounted for.
struct CUarray_st {
  static constexpr char kNoun[] = "array";

  CUDA_ARRAY3D_DESCRIPTOR shape;
  gpuguard::sim::Region region;
};

namespace gpuguard::sim {
namespace {

using Array = CUarray_st;

size_t ChannelBytes(CUarray_format format) {
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
      return 4;
    default:
      Refuse(CUDA_ERROR_INVALID_VALUE);
  }
}

CUarray Create(const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned levels) {
  Require(shape.Width > 0 &&
          (shape.NumChannels == 1 || shape.NumChannels == 2 || shape.NumChannels == 4));
  const size_t pitch = shape.Width * shape.NumChannels * ChannelBytes(shape.Format);
  const size_t slice = pitch * std::max<size_t>(shape.Height, 1);
  const size_t size = slice * std::max<size_t>(shape.Depth, 1) * (levels > 1 ? 2 : 1);
  return Handles<Array>::Create(
      Array{shape, {AllocateBlock(MemoryKind::kDevice, size), true, pitch, slice}});
}

void Destroy(const void* handle) {
  FreeBlock(Handles<Array>::Get(handle).region.address, {MemoryKind::kDevice});
  Handles<Array>::Destroy(handle);
}

}  // namespace

Region ArrayRegion(CUarray handle) { return Handles<Array>::Get(handle).region; }

extern "C" {

CUresult cuArrayCreate(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
  return Call(__func__, [&] {
    Out(array) =
        Create({Out(shape).Width, shape->Height, 0, shape->Format, shape->NumChannels, 0}, 1);
  });
}

CUresult cuArray3DCreate(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return Call(__func__, [&] { Out(array) = Create(Out(shape), 1); });
}

CUresult cuArray3DGetDescriptor(CUDA_ARRAY3D_DESCRIPTOR* shape, CUarray array) {
  return Call(__func__, [&] { Out(shape) = Handles<Array>::Get(array).shape; });
}

CUresult cuArrayDestroy(CUarray array) {
  return Call(__func__, [&] { Destroy(array); });
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                                unsigned levels) {
  return Call(__func__,
              [&] { Out(array) = reinterpret_cast<CUmipmappedArray>(Create(Out(shape), levels)); });
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) {
  return Call(__func__, [&] { Destroy(array); });
}

}  // extern "C"
}  // namespace gpuguard::sim

// The entry points for copies and sets. Compiled once for each default stream.
#include "tests/sim/driver/transfer.h"

namespace gpuguard::sim {
namespace {

CUresult CopyNow(const char* name, const Copy& copy) {
  return Call(name, [&] { SubmitCopy(SIM_STREAM(CUstream{}), Mode::kSync, copy); });
}

CUresult CopyLater(const char* name, const Copy& copy, CUstream stream) {
  return Call(name, [&] { SubmitCopy(SIM_STREAM(stream), Mode::kAsync, copy); });
}

template <class Parameters>
CUresult CopyShape(const char* name, const Parameters* copy, Mode mode, CUstream stream) {
  return Call(name, [&] { SubmitCopy(SIM_STREAM(stream), mode, CopyOf(Out(copy))); });
}

CUresult Set(const char* name, const CUDA_MEMSET_NODE_PARAMS& set, Mode mode, CUstream stream) {
  return Call(name, [&] { SubmitSet(SIM_STREAM(stream), mode, set); });
}

CUresult CopyBatch(const char* name, const CUdeviceptr* to, const CUdeviceptr* from,
                   const size_t* sizes, size_t count, CUstream stream) {
  return Call(name, [&] {
    Require(SIM_STREAM(stream) != CU_STREAM_LEGACY && count > 0);
    for (size_t i = 0; i < count; ++i) {
      SubmitCopy(SIM_STREAM(stream), Mode::kAsync, {Anywhere(to[i]), Anywhere(from[i]), sizes[i]});
    }
  });
}

}  // namespace

extern "C" {

#define SIM_COPY(name, To, to_region, From, from_region)                          \
  CUresult name(To to, From from, size_t size) {                                  \
    return CopyNow(__func__, {to_region(to), from_region(from), size});           \
  }                                                                               \
  CUresult name##Async(To to, From from, size_t size, CUstream stream) {          \
    return CopyLater(__func__, {to_region(to), from_region(from), size}, stream); \
  }

SIM_COPY(cuMemcpy, CUdeviceptr, Anywhere, CUdeviceptr, Anywhere)
SIM_COPY(cuMemcpyHtoD, CUdeviceptr, OnDevice, const void*, Anywhere)
SIM_COPY(cuMemcpyDtoH, void*, Anywhere, CUdeviceptr, OnDevice)
SIM_COPY(cuMemcpyDtoD, CUdeviceptr, OnDevice, CUdeviceptr, OnDevice)

#define SIM_SET(bits, Value)                                                                     \
  CUresult cuMemsetD##bits(CUdeviceptr to, Value value, size_t count) {                          \
    return Set(__func__, {to, 0, value, sizeof value, count, 1}, Mode::kSync, nullptr);          \
  }                                                                                              \
  CUresult cuMemsetD##bits##Async(CUdeviceptr to, Value value, size_t count, CUstream stream) {  \
    return Set(__func__, {to, 0, value, sizeof value, count, 1}, Mode::kAsync, stream);          \
  }                                                                                              \
  CUresult cuMemsetD2D##bits(CUdeviceptr to, size_t pitch, Value value, size_t width,            \
                             size_t height) {                                                    \
    return Set(__func__, {to, pitch, value, sizeof value, width, height}, Mode::kSync, nullptr); \
  }                                                                                              \
  CUresult cuMemsetD2D##bits##Async(CUdeviceptr to, size_t pitch, Value value, size_t width,     \
                                    size_t height, CUstream stream) {                            \
    return Set(__func__, {to, pitch, value, sizeof value, width, height}, Mode::kAsync, stream); \
  }

SIM_SET(8, unsigned char)
SIM_SET(16, unsigned short)
SIM_SET(32, unsigned)

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t size) {
  return CopyNow(__func__, {OnDevice(to), OnDevice(from), size});
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t size,
                           CUstream stream) {
  return CopyLater(__func__, {OnDevice(to), OnDevice(from), size}, stream);
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D* copy) {
  return CopyShape(__func__, copy, Mode::kSync, nullptr);
}

CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D* copy) {
  return CopyShape(__func__, copy, Mode::kSync, nullptr);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* copy, CUstream stream) {
  return CopyShape(__func__, copy, Mode::kAsync, stream);
}

CUresult cuMemcpy3D(const CUDA_MEMCPY3D* copy) {
  return CopyShape(__func__, copy, Mode::kSync, nullptr);
}

CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D* copy, CUstream stream) {
  return CopyShape(__func__, copy, Mode::kAsync, stream);
}

CUresult cuMemcpyBatchAsync(CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count,
                            CUmemcpyAttributes*, size_t*, size_t, CUstream stream) {
  return CopyBatch(__func__, to, from, sizes, count, stream);
}

#undef cuMemcpyBatchAsync
CUresult __CUDA_API_PTSZ(cuMemcpyBatchAsync)(CUdeviceptr* to, CUdeviceptr* from, size_t* sizes,
                                             size_t count, CUmemcpyAttributes*, size_t*, size_t,
                                             size_t* failed, CUstream stream) {
  OutIfWanted(failed, SIZE_MAX);
  return CopyBatch(__func__, to, from, sizes, count, stream);
}

}  // extern "C"
}  // namespace gpuguard::sim

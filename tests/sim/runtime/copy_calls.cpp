// Copies and sets. Compiled once for each default stream.
#include "tests/sim/runtime/registry.h"
#include "tests/sim/runtime/volume.h"

namespace gpuguard::sim {
namespace {

struct Timing {
  bool async = false;
  cudaStream_t stream = nullptr;
};

Timing On(cudaStream_t stream) { return {true, stream}; }

template <class Now, class Later, class... Arguments>
int Issue(Timing timing, Now now, Later later, Arguments... arguments) {
  return timing.async ? later(arguments..., timing.stream) : now(arguments...);
}

int CopyBytes(const Driver& cu, void* to, const void* from, size_t size, cudaMemcpyKind kind,
              Timing timing) {
  switch (kind) {
    case cudaMemcpyHostToDevice:
      return Issue(timing, cu.MemcpyHtoD, cu.MemcpyHtoDAsync, Address(to), from, size);
    case cudaMemcpyDeviceToHost:
      return Issue(timing, cu.MemcpyDtoH, cu.MemcpyDtoHAsync, to, Address(from), size);
    case cudaMemcpyDeviceToDevice:
      return Issue(timing, cu.MemcpyDtoD, cu.MemcpyDtoDAsync, Address(to), Address(from), size);
    case cudaMemcpyHostToHost:
    case cudaMemcpyDefault:
      return Issue(timing, cu.Memcpy, cu.MemcpyAsync, Address(to), Address(from), size);
  }
  return cudaErrorInvalidMemcpyDirection;
}

cudaError_t ToSymbol(const void* symbol, const void* from, size_t size, size_t offset,
                     cudaMemcpyKind kind, Timing timing) {
  return Call([&](const Driver& cu) {
    void* to = nullptr;
    SIM_TRY(FindSymbol(symbol, offset, size, &to));
    return CopyBytes(cu, to, from, size, kind, timing);
  });
}

cudaError_t FromSymbol(void* to, const void* symbol, size_t size, size_t offset,
                       cudaMemcpyKind kind, Timing timing) {
  return Call([&](const Driver& cu) {
    void* from = nullptr;
    SIM_TRY(FindSymbol(symbol, offset, size, &from));
    return CopyBytes(cu, to, from, size, kind, timing);
  });
}

cudaError_t CopyVolume(const cudaMemcpy3DParms* in, Timing timing) {
  if (in == nullptr) return Finish(cudaErrorInvalidValue);
  return Call([&](const Driver& cu) {
    const CUDA_MEMCPY3D copy = DriverCopy(cu, in);
    return Issue(timing, cu.Memcpy3D, cu.Memcpy3DAsync, &copy);
  });
}

cudaError_t CopyPlane(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                      size_t height, cudaMemcpyKind kind, Timing timing) {
  if (width > to_pitch || width > from_pitch) return Finish(cudaErrorInvalidPitchValue);
  const cudaMemcpy3DParms copy = Plane(to, to_pitch, from, from_pitch, width, height, kind);
  return CopyVolume(&copy, timing);
}

[[maybe_unused]] cudaError_t CopyPeer(void* to, int to_device, const void* from, int from_device,
                                      size_t size, Timing timing) {
  return Call([&](const Driver& cu) {
    CUcontext target = nullptr;
    CUcontext source = nullptr;
    SIM_TRY(PrimaryContext(to_device, &target));
    SIM_TRY(PrimaryContext(from_device, &source));
    return Issue(timing, cu.MemcpyPeer, cu.MemcpyPeerAsync, Address(to), target, Address(from),
                 source, size);
  });
}

cudaError_t SetVolume(cudaPitchedPtr to, int value, cudaExtent extent, Timing timing) {
  return Call([&](const Driver& cu) {
    for (size_t z = 0; z < extent.depth; ++z) {
      SIM_TRY(Issue(timing, cu.MemsetD2D8, cu.MemsetD2D8Async,
                    Address(to.ptr) + z * to.pitch * to.ysize, to.pitch, value, extent.width,
                    extent.height));
    }
    return 0;
  });
}

cudaError_t CopyBatch(void* const* to, const void* const* from, const size_t* sizes, size_t count,
                      cudaMemcpyAttributes* attributes, size_t* starts, size_t attribute_count,
                      size_t* failed, cudaStream_t stream) {
  return Forward(&Driver::MemcpyBatchAsync, As<CUdeviceptr>(const_cast<void**>(to)),
                 As<CUdeviceptr>(const_cast<const void**>(from)), const_cast<size_t*>(sizes), count,
                 As<CUmemcpyAttributes>(attributes), starts, attribute_count, failed, stream);
}

}  // namespace

extern "C" {

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  return Call([&](const Driver& cu) { return CopyBytes(cu, to, from, size, kind, {}); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return Call([&](const Driver& cu) { return CopyBytes(cu, to, from, size, kind, On(stream)); });
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t size, size_t offset,
                               cudaMemcpyKind kind) {
  return ToSymbol(symbol, from, size, offset, kind, {});
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t size,
                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  return ToSymbol(symbol, from, size, offset, kind, On(stream));
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t size, size_t offset,
                                 cudaMemcpyKind kind) {
  return FromSymbol(to, symbol, size, offset, kind, {});
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t size, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  return FromSymbol(to, symbol, size, offset, kind, On(stream));
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
  return CopyPlane(to, to_pitch, from, from_pitch, width, height, kind, {});
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return CopyPlane(to, to_pitch, from, from_pitch, width, height, kind, On(stream));
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* copy) { return CopyVolume(copy, {}); }

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* copy, cudaStream_t stream) {
  return CopyVolume(copy, On(stream));
}

#ifndef CUDA_API_PER_THREAD_DEFAULT_STREAM
cudaError_t cudaMemcpyPeer(void* to, int to_device, const void* from, int from_device,
                           size_t size) {
  return CopyPeer(to, to_device, from, from_device, size, {});
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                size_t size, cudaStream_t stream) {
  return CopyPeer(to, to_device, from, from_device, size, On(stream));
}
#endif

#if CUDA_VERSION >= 13000
cudaError_t cudaMemcpyBatchAsync(void* const* to, const void* const* from, const size_t* sizes,
                                 size_t count, cudaMemcpyAttributes* attributes, size_t* starts,
                                 size_t attribute_count, cudaStream_t stream) {
  size_t failed = 0;
  return CopyBatch(to, from, sizes, count, attributes, starts, attribute_count, &failed, stream);
}
#else
cudaError_t cudaMemcpyBatchAsync(void** to, void** from, size_t* sizes, size_t count,
                                 cudaMemcpyAttributes* attributes, size_t* starts,
                                 size_t attribute_count, size_t* failed, cudaStream_t stream) {
  return CopyBatch(to, from, sizes, count, attributes, starts, attribute_count, failed, stream);
}
#endif

cudaError_t cudaMemset(void* to, int value, size_t size) {
  return Forward(&Driver::MemsetD8, Address(to), value, size);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t size, cudaStream_t stream) {
  return Forward(&Driver::MemsetD8Async, Address(to), value, size, stream);
}

cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return Forward(&Driver::MemsetD2D8, Address(to), pitch, value, width, height);
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  return Forward(&Driver::MemsetD2D8Async, Address(to), pitch, value, width, height, stream);
}

cudaError_t cudaMemset3D(cudaPitchedPtr to, int value, cudaExtent extent) {
  return SetVolume(to, value, extent, {});
}

cudaError_t cudaMemset3DAsync(cudaPitchedPtr to, int value, cudaExtent extent,
                              cudaStream_t stream) {
  return SetVolume(to, value, extent, On(stream));
}

}  // extern "C"
}  // namespace gpuguard::sim

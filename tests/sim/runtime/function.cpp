// Questions about kernels, and the configuration that <<<>>> hands to a kernel's stub.
#include <cstdlib>

#include "tests/sim/runtime/registry.h"

namespace gpuguard::sim {
namespace {

struct Configuration {
  uint3 grid;
  uint3 block;
  size_t shared;
  cudaStream_t stream;
};

// A launch's arguments can launch kernels of their own.
constexpr int kNestingLimit = 4;
thread_local Configuration configurations[kNestingLimit];
thread_local int nesting = 0;

template <class Body>
cudaError_t WithFunction(const void* entry, const Body& body) {
  return Call([&](const Driver& cu) -> int {
    CUfunction function = nullptr;
    SIM_TRY(FindFunction(entry, &function));
    return body(cu, function);
  });
}

cudaError_t Occupancy(int* blocks, const void* entry, int threads, size_t shared, unsigned flags) {
  return WithFunction(entry, [&](const Driver& cu, CUfunction function) {
    return cu.OccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads, shared,
                                                                 flags);
  });
}

}  // namespace

extern "C" {

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  if (nesting == kNestingLimit) std::abort();
  configurations[nesting++] = {grid, block, shared, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
  if (nesting == 0) return Finish(cudaErrorMissingConfiguration);
  const Configuration& top = configurations[--nesting];
  *grid = top.grid;
  *block = top.block;
  *shared = top.shared;
  *static_cast<cudaStream_t*>(stream) = top.stream;
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* out, const void* entry) {
  if (out == nullptr) return Finish(cudaErrorInvalidValue);
  return WithFunction(entry, [&](const Driver& cu, CUfunction function) -> int {
    *out = {};
    SIM_TRY(cu.FuncGetAttribute(&out->maxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                                function));
    SIM_TRY(cu.FuncGetAttribute(&out->numRegs, CU_FUNC_ATTRIBUTE_NUM_REGS, function));
    SIM_TRY(cu.FuncGetAttribute(&out->ptxVersion, CU_FUNC_ATTRIBUTE_PTX_VERSION, function));
    SIM_TRY(cu.FuncGetAttribute(&out->binaryVersion, CU_FUNC_ATTRIBUTE_BINARY_VERSION, function));
    return cu.FuncGetAttribute(&out->maxDynamicSharedSizeBytes,
                               CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function);
  });
}

cudaError_t cudaFuncSetAttribute(const void* entry, cudaFuncAttribute attribute, int value) {
  return WithFunction(entry, [&](const Driver& cu, CUfunction function) {
    return cu.FuncSetAttribute(function, static_cast<CUfunction_attribute>(attribute), value);
  });
}

cudaError_t cudaFuncGetName(const char** name, const void* entry) {
  return WithFunction(
      entry, [&](const Driver& cu, CUfunction function) { return cu.FuncGetName(name, function); });
}

cudaError_t cudaFuncGetParamInfo(const void* entry, size_t index, size_t* offset, size_t* size) {
  return WithFunction(entry, [&](const Driver& cu, CUfunction function) {
    return cu.FuncGetParamInfo(function, index, offset, size);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* entry,
                                                          int threads, size_t shared) {
  return Occupancy(blocks, entry, threads, shared, 0);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* entry,
                                                                   int threads, size_t shared,
                                                                   unsigned flags) {
  return Occupancy(blocks, entry, threads, shared, flags);
}

}  // extern "C"
}  // namespace gpuguard::sim

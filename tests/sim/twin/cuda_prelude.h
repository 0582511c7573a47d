// CUDA's runtime header, with the overloads that it shows only to nvcc. A twin drops its host code,
// so they need no definitions.
#pragma once

#include <cuda_runtime.h>

#define SIM_HOST_ONLY(name)     \
  template <class... Arguments> \
  cudaError_t name(Arguments&&...);

SIM_HOST_ONLY(cudaFuncGetAttributes)
SIM_HOST_ONLY(cudaFuncSetAttribute)
SIM_HOST_ONLY(cudaGetKernel)
SIM_HOST_ONLY(cudaGetSymbolAddress)
SIM_HOST_ONLY(cudaMemcpyFromSymbol)
SIM_HOST_ONLY(cudaMemcpyFromSymbolAsync)
SIM_HOST_ONLY(cudaMemcpyToSymbol)
SIM_HOST_ONLY(cudaMemcpyToSymbolAsync)
SIM_HOST_ONLY(cudaOccupancyMaxActiveBlocksPerMultiprocessor)

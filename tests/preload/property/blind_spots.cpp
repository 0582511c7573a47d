// Faults that the programs of host.cpp cannot stage, since those end at the first error.
// Usage: blind_spots MODE [OPERAND]
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <string>

#include "tests/sim/foreign_kernel.h"

int main(int argc, char** argv) {
  using gpuguard::sim::ForeignKernel;
  const std::string mode = argc > 1 ? argv[1] : "";
  const ForeignKernel first("bad_first");
  const ForeignKernel second("bad_second");
  const ForeignKernel good("good");
  const auto launch_on = [](int device, const ForeignKernel& kernel) {
    cudaSetDevice(device);
    kernel.Launch();
  };
  const auto sync = [](int device) {
    cudaSetDevice(device);
    std::printf("%d ", cudaDeviceSynchronize());
  };

  if (mode == "library" && (argc < 3 || dlopen(argv[2], RTLD_NOW) == nullptr)) return 2;
  if (mode == "graphics") {
    CUctxCigParam graphics{};
    CUctxCreateParams parameters{nullptr, 0, &graphics};
    CUcontext context = nullptr;
    if (cuInit(0) != CUDA_SUCCESS || cuCtxCreate(&context, &parameters, 0, 0) != CUDA_SUCCESS)
      return 2;
  }
  if (mode == "together") launch_on(1, second);
  launch_on(0, first);
  sync(0);
  if (mode == "in-turn") {
    launch_on(1, good);
    sync(1);
    launch_on(1, second);
  }
  for (const int device : {1, 0, 1}) sync(device);
  return 0;
}

// HIP's own entry points: the per-thread twins, and a launch that records events on the side.
// With "refused", a launch above its bounds.
#include <hip/hip_ext.h>

#include <csignal>

#include "tests/preload/scenarios/gpu.h"

__global__ void store(int* value) { *value = 1; }

__global__ __launch_bounds__(32) void narrow(int* value) { *value = 1; }

int main(int argc, char** argv) {
  int* value = DeviceMemory();
  if (Mode(argc, argv) == "refused") {
    store<<<1, 1>>>(value);
    narrow<<<1, 64>>>(value);
    std::printf("refused with %s\n", hipGetErrorName(hipGetLastError()));
    return hipDeviceSynchronize();
  }
  int host = 0;
  void* arguments[] = {&value};
  const auto* kernel = reinterpret_cast<const void*>(store);
  hipEvent_t start = nullptr, stop = nullptr;
  MUST(hipEventCreate(&start));
  MUST(hipEventCreate(&stop));
  MUST(hipLaunchKernel_spt(kernel, 5, 32, arguments, 0, nullptr));
  MUST(hipMemcpy_spt(&host, value, sizeof host, hipMemcpyDeviceToHost));
  MUST(hipStreamSynchronize_spt(nullptr));

  // This record would prove the first launch below, had the second not replaced it.
  const hipStream_t stream = NewStream();
  MUST(hipLaunchKernel(kernel, 6, 32, arguments, 0, stream));
  MUST(hipEventRecord(stop, stream));
  MUST(hipExtLaunchKernel(kernel, 7, 32, arguments, 0, nullptr, start, stop, 0));
  MUST(hipEventSynchronize(stop));
  return host == 1 ? raise(SIGKILL) : 1;
}

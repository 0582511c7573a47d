// HIP's ways of ordering work. Usage: orders MODE
#include <hip/hip_ext.h>

#include "tests/preload/scenarios/gpu.h"

__global__ void fill(int* data) { data[threadIdx.x] = 1; }
__global__ void store(int* data) { *data = 1; }

__global__ void hold(volatile int* gate) {
  while (*gate == 0) __builtin_amdgcn_s_sleep(100);
}

namespace {

void LaunchExtended(void (*kernel)(int*), int* data, hipStream_t stream, int flags) {
  void* arguments[] = {&data};
  MUST(hipExtLaunchKernel(reinterpret_cast<const void*>(kernel), 1, 1, arguments, 0, stream,
                          nullptr, nullptr, flags));
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = Mode(argc, argv);
  constexpr size_t kCount = 1 << 16;
  int* data = DeviceMemory(kCount);
  int* other = DeviceMemory(kCount);
  volatile int* gate = Flag();
  const hipStream_t stream = NewStream();
  if (mode == "any-order" || mode == "in-order") {
    hold<<<1, 1, 0, stream>>>(gate);
    store<<<1, 1, 0, stream>>>(nullptr);
    LaunchExtended(fill, data, stream, mode == "any-order" ? hipExtAnyOrderLaunch : 0);
    *gate = 1;
  } else if (mode == "capture") {
    hipGraph_t graph = nullptr;
    hipGraphExec_t exec = nullptr;
    MUST(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
    fill<<<1, 1, 0, stream>>>(data);
    LaunchExtended(store, nullptr, stream, 0);
    MUST(hipStreamEndCapture(stream, &graph));
    MUST(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
    MUST(hipGraphLaunch(exec, stream));
  } else {
    fill<<<1, 1>>>(data);
    int word = 0;
    if (mode == "to-pageable") MUST(hipMemcpy(&word, data, 4, hipMemcpyDeviceToHost));
    if (mode == "to-pinned") MUST(hipMemcpy(const_cast<int*>(gate), data, 4, hipMemcpyDefault));
    if (mode == "said-to-host") MUST(hipMemcpy(other, data, 4, hipMemcpyDeviceToHost));
    if (mode == "said-from-host") MUST(hipMemcpy(other, data, 4 * kCount, hipMemcpyHostToDevice));
    std::printf("last error %d\n", hipGetLastError());
    store<<<1, 1, 0, stream>>>(nullptr);
  }
  return hipStreamSynchronize(stream);
}
